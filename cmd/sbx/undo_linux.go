//go:build amd64 || arm64

package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/sbx/sbx/cmd/sbx/internal/history"
	"github.com/sbx/sbx/helper/journal"
	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/helper/undo"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/config"
	"github.com/sbx/sbx/policy/environ"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
	"github.com/sbx/sbx/policy/shelltext"
)

// exitIncomplete is the status of a diff or an undo that stopped, or left something out.
const exitIncomplete = 1

// open returns the journal and the policy that a run in the workspace would have.
func (f journalFlags) open() (c journal.Config, p policy.Policy, err error) {
	if why := undo.Unavailable(); why != "" {
		return c, p, cannotUndo(why)
	}
	dir, err := realpath.Existing(f.Workspace)
	if err != nil {
		return c, p, fmt.Errorf("find the workspace: %w: name an existing directory with --workspace", err)
	}
	if settings, err := config.Load(config.Sources{Workspace: dir}); err == nil {
		p = settings.Policy
	} else {
		// A run may have closed the workspace. With the bound unknown, nothing is evicted for size.
		protocol.Say(os.Stderr, "going on without the settings: "+err.Error())
		p.UndoSize = math.MaxInt64
	}
	c = journal.NewConfig(p, environ.ForHelper(p, os.Environ()), dir, journal.NewID(), slices.Concat([]string{"sbx"}, os.Args[1:]))
	for above := c.Store; f.Workspace == "" && above.Workspace != "/"; above.Workspace = filepath.Dir(above.Workspace) {
		if above.Exists() {
			c.Store = above
			break
		}
	}
	return c, p, nil
}

func (f runFlags) selection(in *invocation) (journal.Config, undo.Selection, error) {
	c, p, err := f.open()
	if err != nil {
		return c, undo.Selection{}, err
	}
	// The latest run in the journal would not be the latest command.
	if why := p.WhyNoUndo(); why != "" && f.ID == "" && f.Since == "" {
		return c, undo.Selection{}, fmt.Errorf("%w: name an earlier run with --run", cannotUndo(why))
	}
	names := slices.Concat(f.Paths, in.argv)
	if slices.Contains(names, "") {
		return c, undo.Selection{}, errors.New("a path is empty: name a file, or . for all in this directory")
	}
	dir, err := realpath.Existing(".")
	if err != nil {
		dir = c.Store.Workspace // a run may have removed the current directory
	}
	return c, undo.Selection{Run: f.ID, Since: f.Since, Paths: undo.Absolute(names, dir, c.Store.Workspace)}, nil
}

func (c *historyCommand) Run(in *invocation) error {
	if err := in.noCommand(); err != nil {
		return err
	}
	settings, _, err := c.open()
	if err != nil {
		return err
	}
	runs, err := undo.History(settings.Store)
	if err != nil {
		return err
	} else if c.JSON {
		return printJSON(history.Objects(runs), "")
	}
	return history.List(runs)
}

func (c *diffCommand) Run(in *invocation) error {
	settings, selection, err := c.selection(in)
	if err != nil {
		return err
	}
	comparison, err := undo.Compare(settings.Store, selection)
	if err != nil {
		return err
	} else if c.JSON {
		return printJSON(history.DiffObject(comparison, settings.Store.Workspace), "")
	}
	isWhole, err := history.Diff(comparison, selection.Paths, settings.Store.Workspace, c.Stat)
	if !isWhole {
		in.exit = exitIncomplete
	}
	return err
}

func (c *undoCommand) Run(in *invocation) error {
	settings, selection, err := c.selection(in)
	if err != nil {
		return err
	}
	request := undo.Request{Selection: selection, Force: c.Force, DryRun: c.DryRun}
	result, err := undo.Undo(settings, request)
	if err != nil && result.Applied {
		return fmt.Errorf("%w: the undo stopped there, and nothing is lost: run sbx undo again to finish it", err)
	} else if err != nil {
		return err
	}
	if !history.Report(settings, request, result) {
		in.exit = exitIncomplete
	}
	return nil
}

// cleanJournals shows the undo journals, of one workspace or all, and frees them if that is asked for.
func (c *cleanCommand) cleanJournals(only string) (failure error) {
	stores, err := journal.Stores(hostenv.Env(os.Environ()).JournalDir())
	if err != nil {
		return fmt.Errorf("list the undo journals: %w", err)
	}
	for _, store := range stores {
		bytes := store.Size()
		if only != "" && store.Workspace != only || bytes == 0 {
			continue
		}
		note := "undo journal: free it with --undo"
		if c.Undo && c.DryRun {
			note = "undo journal"
		} else if c.Undo {
			switch err := store.Remove(); {
			case err == nil:
				note = "undo journal: freed"
			case errors.Is(err, journal.ErrBusy):
				note = "undo journal: freed, but for a run that goes on"
			default:
				note, failure = "undo journal: not freed", cmp.Or(failure, fmt.Errorf("free an undo journal: %w: remove it by hand", err))
			}
		}
		fmt.Printf("%9s  %s (%s)\n", sizeText(bytes), shelltext.Printable(store.Workspace), note)
	}
	return failure
}
