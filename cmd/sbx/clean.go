//go:build darwin || (linux && (amd64 || arm64))

package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/sbx/sbx/helper"
)

type cleanCommand struct {
	DryRun    bool   `short:"n" help:"Show the caches, and free nothing."`
	Workspace string `placeholder:"DIR" help:"Only this project's cache (default: every project's)."`
}

func (c *cleanCommand) Run(in *invocation) error {
	if err := in.noCommand(); err != nil {
		return err
	}
	caches, err := helper.Caches(os.Environ())
	if err != nil {
		return err
	}
	if c.Workspace != "" {
		only, err := filepath.Abs(c.Workspace)
		if err != nil {
			return err
		}
		// A workspace that is gone can still have a cache.
		if resolved, err := filepath.EvalSymlinks(only); err == nil {
			only = resolved
		}
		caches = slices.DeleteFunc(caches, func(cache helper.Cache) bool { return cache.Workspace != only })
	}
	slices.SortStableFunc(caches, func(a, b helper.Cache) int { return cmp.Compare(b.Bytes, a.Bytes) })
	var total int64
	var failure error
	for _, cache := range caches {
		var err error
		if !c.DryRun {
			err = cache.Remove()
		}
		note := ""
		switch {
		case err == nil:
			total += cache.Bytes
		case errors.Is(err, helper.ErrInUse):
			note = " (kept: " + err.Error() + ")"
		default:
			note, failure = " (not freed)", fmt.Errorf("free the cache %q: %w: remove it by hand", cache.Path, err)
		}
		fmt.Printf("%9s  %s%s\n", sizeText(cache.Bytes), helper.Printable(cmp.Or(cache.Workspace, cache.Path)), note)
	}
	if c.DryRun {
		fmt.Printf("%9s  in all\n", sizeText(total))
		return nil
	}
	helper.SweepScratch(os.Environ())
	fmt.Printf("%9s  freed\n", sizeText(total))
	return failure
}

func sizeText(bytes int64) string {
	size, unit := float64(bytes)/1024, 0
	for ; size >= 1000 && unit < 3; unit++ {
		size /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMGT"[unit])
}
