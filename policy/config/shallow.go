package config

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/realpath"
)

// maxSearched bounds the entries of a project that are compared with its rules.
const maxSearched = 100_000

// Misses words each deny rule that was likely written as for .gitignore: a bare name,
// while a deeper file has that name too, or one that starts with / for the project's top.
func (p *Project) Misses() (notes []string) {
	top := filepath.Dir(p.Path)
	entries := p.file.entries
	for _, profile := range p.file.profiles {
		entries = append(entries[:len(entries):len(entries)], profile.entries...)
	}
	var bare, others []entry
	for _, e := range entries {
		if e.key.name != "deny_read" && e.key.name != "deny_write" {
			continue
		}
		switch text := strings.TrimSuffix(p.written(e), "/"); {
		case !strings.Contains(text, "/") && !e.isException() && text != "~":
			bare = append(bare, e)
		case path.IsAbs(text) && !realpath.Exists(text) && realpath.Exists(top+text):
			notes = append(notes, fmt.Sprintf("%s: %q starts at the root, and misses the project's: write %q", e.place(), text, text[1:]))
		default:
			others = append(others, e)
		}
	}
	left := maxSearched
	_ = fs.WalkDir(os.DirFS(top), ".", func(name string, entry fs.DirEntry, err error) error { // what cannot be listed gives no note
		if left--; left < 0 || len(bare) == 0 {
			return fs.SkipAll
		} else if err == nil && entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules") {
			return fs.SkipDir
		}
		for i, e := range bare {
			if p.covers(e, path.Base(name)) && !p.covers(e, name) && !p.anyCovers(others, e.key, name) {
				notes = append(notes, fmt.Sprintf("%s: %q holds only at the top, and misses %q: write %q", e.place(), p.written(e), name, "**/"+p.written(e)))
				bare = append(bare[:i], bare[i+1:]...)
				break
			}
		}
		return nil
	})
	return notes
}

// written is an entry as it stands in the file, less the ! of an exception.
func (p *Project) written(e entry) string {
	return strings.TrimPrefix(strings.TrimPrefix(e.text(), "!"), p.file.up)
}

func (p *Project) covers(e entry, name string) bool {
	return policy.Rule{Effect: policy.Hidden, Path: "/", Glob: strings.TrimSuffix(p.written(e), "/")}.Covers("/" + name)
}

func (p *Project) anyCovers(entries []entry, k *key, name string) bool {
	for _, e := range entries {
		if e.key == k && p.covers(e, name) {
			return true
		}
	}
	return false
}
