//go:build linux && (amd64 || arm64)

package undo

import (
	"cmp"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/nofollow"
	"github.com/sbx/sbx/helper/journal"
	"github.com/sbx/sbx/policy"
)

// Comparison is what some runs changed.
type Comparison struct {
	Runs []Run
	// Deltas are those of the selected paths, directories included.
	Deltas []journal.Delta
	// Gaps is as in journal.Span.
	Gaps []string

	selection Selection
	span      *journal.Span
	later     []Run
}

// Compare reads what the selected runs changed, whether or not they have been undone since.
func Compare(store journal.Store, s Selection) (*Comparison, error) {
	history, err := History(store)
	if err != nil {
		return nil, err
	}
	first, last, err := s.choose(history)
	if err != nil {
		return nil, err
	}
	c := &Comparison{Runs: history[first : last+1], selection: s}
	if c.span, err = load(c.Runs); err != nil {
		return nil, err
	}
	c.later = slices.DeleteFunc(slices.Clone(history[last+1:]), func(run Run) bool { return run.Status == journal.Unreadable })
	c.Deltas = slices.DeleteFunc(slices.Clone(c.span.Deltas), func(d journal.Delta) bool { return !s.includesDelta(d, c.span.Moves) })
	c.Gaps = c.span.Gaps
	return c, nil
}

// Version is a regular file or a symlink, before or after the runs. The zero value is no file.
type Version struct {
	Path string
	// Mode is as in journal.State.
	Mode uint32
	Size int64
	// Read returns the content, or a symlink's text. It is nil on both versions
	// of a file whose content has not changed.
	Read func() ([]byte, error)
}

// File is a change as a patch shows it.
type File struct{ Old, New Version }

// Files turns the deltas into changes of files, sorted by path. A patch knows
// no directories, so one that was renamed counts as each file in it.
func (c *Comparison) Files() ([]File, error) {
	later, err := load(c.later)
	if err != nil {
		return nil, err
	}
	f := finder{later: later, byOld: map[string]journal.Delta{}, listed: map[string]bool{}, newer: map[string]bool{}}
	defer f.cursor.Reset()
	for _, d := range later.Deltas {
		f.byOld[d.Old.Path], f.newer[d.New.Path] = d, true
	}
	var files []File
	for _, d := range c.Deltas {
		if file := f.file(d); file.Old.Path != "" || file.New.Path != "" {
			files = append(files, file)
		}
	}
	for _, d := range c.span.Deltas {
		f.listed[d.New.Path] = true
	}
	for _, d := range c.span.Deltas {
		if d.Kind != journal.Renamed || !d.New.State.IsDir() {
			continue
		}
		f.beneath(d.New.Path, func(path string, s journal.State) {
			if old, ok := c.span.Moves.Back(path); ok && c.selection.includes(old, path) {
				files = append(files, File{Version{Path: old, Mode: s.Mode}, Version{Path: path, Mode: s.Mode}})
			}
		})
	}
	slices.SortStableFunc(files, func(a, b File) int {
		return strings.Compare(cmp.Or(a.New.Path, a.Old.Path), cmp.Or(b.New.Path, b.Old.Path))
	})
	return files, nil
}

// finder finds files as the runs left them. The journal has only what was
// replaced, so they are either still there or were kept by a later run.
type finder struct {
	later *journal.Span
	// byOld has the later deltas, and newer their present paths.
	byOld map[string]journal.Delta
	newer map[string]bool
	// listed has the paths that are accounted for.
	listed map[string]bool
	cursor nofollow.Cursor
}

func inPatch(s journal.State) bool { return s.IsRegular() || s.Type() == unix.S_IFLNK }

func (f *finder) file(d journal.Delta) (file File) {
	version := func(path string, s journal.State, open func() (int, error)) Version {
		if !inPatch(s) {
			return Version{}
		}
		return Version{path, s.Mode, s.Size, func() ([]byte, error) {
			if !s.IsRegular() {
				return []byte(s.Target), nil
			}
			return readAll(open)
		}}
	}
	file.Old = version(d.Old.Path, d.Old.State, func() (int, error) {
		if d.Old.Lost != "" {
			return -1, errors.New(d.Old.Lost)
		}
		return d.Old.Content.Open()
	})
	file.New = version(d.New.Path, d.New.State, func() (int, error) { return f.open(d.New) })
	if d.Old.State.IsRegular() && d.New.State.IsRegular() && !d.Old.Rewritten {
		file.Old.Read, file.New.Read = nil, nil
	}
	return file
}

func readAll(open func() (int, error)) ([]byte, error) {
	fd, err := open()
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "")
	defer file.Close()
	return io.ReadAll(file)
}

func (f *finder) open(left journal.New) (int, error) {
	isIt := func(s journal.State) bool {
		return s.IsRegular() && s.Size == left.State.Size && s.Mtime == left.State.Mtime
	}
	if d := f.byOld[left.Path]; d.Old.Rewritten && isIt(d.Old.State) {
		return d.Old.Content.Open()
	}
	var cursor nofollow.Cursor
	defer cursor.Reset()
	path, _ := f.later.Moves.Forward(left.Path)
	if s, _ := journal.Stat(&cursor, path); !isIt(s) {
		return -1, errors.New(whyChanged)
	}
	dir, name, _ := cursor.Parent(path) // Stat has just opened it
	return nofollow.Open(dir, name)
}

// beneath visits each file that the runs left in dir, and that is not listed yet.
func (f *finder) beneath(dir string, visit func(path string, s journal.State)) {
	once := func(path string, s journal.State) {
		if inPatch(s) && !f.listed[path] && policy.Within(path, dir) {
			f.listed[path] = true
			visit(path, s)
		}
	}
	for _, d := range f.later.Deltas {
		once(d.Old.Path, d.Old.State)
	}
	var walk func(parent int, name, path string)
	walk = func(parent int, name, path string) {
		_ = nofollow.Walk(parent, name, func(dir int, name string) error { // what is gone is left out
			s, _ := journal.StatAt(dir, name)
			if now := path + "/" + name; s.IsDir() {
				walk(dir, name, now)
			} else if then, ok := f.later.Moves.Back(now); ok && !f.newer[now] {
				once(then, s)
			}
			return nil
		})
	}
	now, _ := f.later.Moves.Forward(dir)
	if parent, name, err := f.cursor.Parent(now); err == nil {
		walk(parent, name, now)
	}
}
