package policy

import (
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
)

// Resolve looks at the machine through the tracer and this file alone, so that
// Unchanged can repeat every look.

// sight is what Resolve saw.
type sight struct {
	nodes tracer
	// looks each report whether they find the same again.
	looks []func() bool
}

// Unchanged reports whether Resolve would give the same result now. It repeats
// what Resolve asked of the machine, at a part of the cost, and trusts no
// timestamp for that. listed are folders that the caller finds to hold the same
// names as when Unchanged last held. It must not run beside a Furnishing's Items.
func (r *Resolved) Unchanged(listed map[string]bool) bool {
	for p, was := range r.sight.nodes {
		if was.err == syscall.ENOENT && listed[path.Dir(p)] {
			continue
		}
		now := lookAndRead(p)
		if was.isDir() {
			now.changed, now.size = was.changed, was.size // its entries are looked at where they matter
		}
		if now != was {
			return false
		}
	}
	return r.sight.nodes != nil && !slices.ContainsFunc(r.sight.looks, func(same func() bool) bool { return !same() })
}

// observe returns what look finds. A look that fails never counts as unchanged.
func observe[T any](b *builder, look func() (T, error), equal func(T, T) bool) (T, error) {
	found, err := look()
	b.sight.looks = append(b.sight.looks, func() bool {
		now, again := look()
		return err == nil && again == nil && equal(found, now)
	})
	return found, err
}

func observeValue[T comparable](b *builder, look func() (T, error)) (T, error) {
	return observe(b, look, func(x, y T) bool { return x == y })
}

func (b *builder) readDir(dir string) ([]fs.DirEntry, error) {
	return observe(b, func() ([]fs.DirEntry, error) { return os.ReadDir(dir) }, func(x, y []fs.DirEntry) bool {
		return slices.EqualFunc(x, y, func(x, y fs.DirEntry) bool { return x.Name() == y.Name() && x.Type() == y.Type() })
	})
}

// readFile returns at most limit bytes. A FIFO cannot keep it waiting.
func (b *builder) readFile(name string, limit int64) (string, error) {
	return observeValue(b, func() (string, error) {
		f, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return "", err
		}
		defer f.Close()
		text, err := io.ReadAll(io.LimitReader(f, limit))
		return string(text), err
	})
}

func (b *builder) isReadable(p string) bool {
	yes, _ := observeValue(b, func() (bool, error) { return readable(p), nil })
	return yes
}

// changedAt is the time of the last change at p, or 0.
func (b *builder) changedAt(p string) int64 {
	at, _ := observeValue(b, func() (int64, error) { return lookAt(p).changed, nil })
	return at
}
