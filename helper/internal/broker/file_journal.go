//go:build linux && (amd64 || arm64)

package broker

import (
	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/journal"
	"github.com/sbx/sbx/policy"
)

// The undo journal hears of each change after the policy has agreed to it. That
// order matters: undo would put a kept secret back where the command can read it.
// For the same reason the journal gets descriptors, and no path to open.
//
// It works on the worker's thread, outside actor.do, since a program's own
// Landlock ruleset would keep it from its directory. It never stops a call, so
// its errors, which are only for an undo, are dropped here.

func (p place) at(path string) journal.Place {
	return journal.Place{Dir: p.dir, Name: p.name, Path: path}
}

// recordCreate comes before a name is made.
func (h *fileHandler) recordCreate(p place, path string) { _ = h.journal.Create(p.at(path)) }

// recordWrite comes before a file's content or extended attributes can change.
func (h *fileHandler) recordWrite(f *file) {
	if f.isNamed() {
		_ = h.journal.Write(f.journalPlace())
	}
}

// recordAlter comes before its mode, owner or times do.
func (h *fileHandler) recordAlter(f *file) {
	if f.isNamed() {
		_ = h.journal.Alter(f.journalPlace())
	}
}

// recordLink comes before a file gets another name, through which it could change unseen.
func (h *fileHandler) recordLink(source *file) {
	if h.journal != nil && h.judge.decide(policy.Request{Op: policy.SetMetadata, Path: source.path}).Allowed {
		h.recordWrite(source)
	}
}

// record comes before an existing file is opened, by the broker or by the kernel.
func (o opening) record(f *file) {
	if o.writes() && kind(&f.stat) == unix.S_IFREG {
		o.recordWrite(f)
	}
}

func (f *file) isNamed() bool { return !f.unlinked && !f.nameless() }

func (f *file) journalPlace() journal.Place {
	return journal.Place{Dir: f.fd, Name: f.name, Path: f.path}
}

// releaseRemoved has the journal give up its link to a file that the command has
// removed and now uses through a descriptor, which then finds it as the kernel would have left it.
func (r *resolver) releaseRemoved(f *file) (err error) {
	if r.journal != nil && f.stat.Nlink > 0 {
		r.journal.Release(f.fd)
		f.stat, err = fstat(f.fd)
	}
	return err
}
