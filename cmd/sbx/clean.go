//go:build darwin || (linux && (amd64 || arm64))

package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/sbx/sbx/helper/cache"
	"github.com/sbx/sbx/policy/realpath"
	"github.com/sbx/sbx/policy/shelltext"
)

type cleanCommand struct {
	DryRun    bool   `short:"n" help:"Show the caches, and free nothing."`
	Undo      bool   `help:"Free the undo journals too. Their runs can then not be undone."`
	Workspace string `placeholder:"DIR" help:"Only this project's cache (default: every project's)."`
}

func (c *cleanCommand) Run(in *invocation) error {
	if err := in.noCommand(); err != nil {
		return err
	}
	caches, err := cache.List(os.Environ())
	if err != nil {
		return err
	}
	var only string
	if c.Workspace != "" {
		if only, err = realpath.Absolute(c.Workspace); err != nil {
			return err
		}
		only = realpath.Of(only) // a workspace that is gone can still have a cache
		caches = slices.DeleteFunc(caches, func(entry cache.Cache) bool { return entry.Workspace != only })
	}
	slices.SortStableFunc(caches, func(a, b cache.Cache) int { return cmp.Compare(b.Bytes, a.Bytes) })
	var total int64
	var failure error
	for _, entry := range caches {
		var err error
		if !c.DryRun {
			err = entry.Remove()
		}
		note := ""
		switch {
		case err == nil:
			total += entry.Bytes
		case errors.Is(err, cache.ErrInUse):
			note = " (kept: " + err.Error() + ")"
		default:
			note, failure = " (not freed)", fmt.Errorf("free the cache %q: %w: remove it by hand", entry.Path, err)
		}
		fmt.Printf("%9s  %s%s\n", sizeText(entry.Bytes), shelltext.Printable(cmp.Or(entry.Workspace, entry.Path)), note)
	}
	if c.DryRun {
		fmt.Printf("%9s  in all\n", sizeText(total))
		return c.cleanJournals(only)
	}
	cache.SweepScratch(os.Environ())
	fmt.Printf("%9s  freed\n", sizeText(total))
	return cmp.Or(failure, c.cleanJournals(only))
}

func sizeText(bytes int64) string {
	size, unit := float64(bytes)/1024, 0
	for ; size >= 1000 && unit < 3; unit++ {
		size /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMGT"[unit])
}
