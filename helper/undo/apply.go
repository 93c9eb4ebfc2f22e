//go:build linux && (amd64 || arm64)

package undo

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sbx/sbx/helper/internal/nofollow"
)

// apply carries a plan out in four passes. Between the second and the third,
// the tree has only what both states have in common, and the files that wait to
// be moved back. So no step depends on another's path, however they were renamed.
func (p *plan) apply(t *tree) error {
	byNew, byOld := p.sortedBy(func(s *step) string { return s.New.Path }), p.sortedBy(func(s *step) string { return s.Old.Path })
	for _, pass := range []struct {
		steps func(func(int, *step) bool)
		do    func(*step) error
	}{
		{slices.All(byNew), t.openUp},
		{slices.Backward(byNew), func(s *step) error { return p.vacate(t, s) }},
		{slices.All(byOld), t.restore},
		{slices.Backward(byOld), t.finishDir},
	} {
		for _, s := range pass.steps {
			if err := pass.do(s); err != nil {
				return fmt.Errorf("restore %q: %w", s.Change(p.workspace).Path, err)
			}
		}
	}
	return nil
}

// sortedBy returns the steps that have the path, each directory before what is in it.
func (p *plan) sortedBy(path func(*step) string) []*step {
	steps := slices.DeleteFunc(slices.Clone(p.steps), func(s *step) bool { return path(s) == "" })
	slices.SortFunc(steps, func(a, b *step) int { return strings.Compare(path(a), path(b)) })
	return steps
}

// openUp lets the owner into a directory that a run has closed.
func (t *tree) openUp(s *step) error {
	if !s.New.State.IsDir() || s.New.State.Mode&ownerAll == ownerAll {
		return nil
	}
	_, err := t.unlock(s.New.Path)
	return err
}

func (p *plan) vacate(t *tree, s *step) error {
	if s.removes {
		return t.clear(s.New.Path)
	} else if !s.moves {
		return nil
	}
	// It waits in the nearest directory that stays where it is.
	top := s.New.Path
	for dir := top; dir != "/"; dir = nofollow.Dir(dir) {
		if p.vacated[dir] {
			top = dir
		}
	}
	s.staged = nofollow.Join(nofollow.Dir(top), t.tempName())
	return t.move(s.New.Path, s.staged)
}

func (t *tree) restore(s *step) error {
	if s.moves {
		if err := t.makeWay(s.Old.Path); err != nil {
			return err
		} else if err := t.move(s.staged, s.Old.Path); err != nil {
			return err
		}
	}
	switch {
	case s.inPlace:
		return t.rewrite(s.Old)
	case s.makes:
		return t.make(s.Old)
	case s.Old.State.IsDir(), s.Old.Rewritten: // new content must not get the old time
		return nil
	}
	return t.setMetadata(s.Old.Path, s.Old.State, s.Old.State.Mtime != s.New.State.Mtime)
}

// finishDir comes last, since a directory's mode may keep its entries from being restored.
func (t *tree) finishDir(s *step) error {
	if !s.Old.State.IsDir() {
		return nil
	}
	return t.setMetadata(s.Old.Path, s.Old.State, s.makes)
}
