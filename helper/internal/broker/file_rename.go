//go:build linux && (amd64 || arm64)

package broker

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/policy"
)

// end is one side of a rename.
type end struct {
	place
	path  string
	stat  unix.Stat_t
	found error
}

func (h *fileHandler) rename(fromName, toName name, flags uint) error {
	exchange := flags&unix.RENAME_EXCHANGE != 0
	switch {
	case flags&^(unix.RENAME_NOREPLACE|unix.RENAME_EXCHANGE|unix.RENAME_WHITEOUT) != 0,
		exchange && flags != unix.RENAME_EXCHANGE:
		return unix.EINVAL
	case flags&unix.RENAME_WHITEOUT != 0:
		return unix.EPERM // it leaves a device node
	}
	var from, to end
	var err error
	if from.place, err = h.paths.placeOf(fromName); err != nil {
		return err
	}
	if to.place, err = h.paths.placeOf(toName); err != nil {
		return asKernelWould(from.place, err)
	}
	act := func() error { return unix.Renameat2(from.dir, from.last(), to.dir, to.last(), flags) }
	if from.special() || to.special() {
		return act() // it can only fail, and knows how
	}
	defer h.pathMu.lock()()
	for _, e := range []*end{&from, &to} {
		if e.path, err = h.paths.pathTo(e.place); err != nil {
			return err
		}
		e.stat, e.found = e.lstat()
	}
	if from.found != nil {
		return failedRename(&from, &to, flags, from.found)
	}
	takesEntry := func(s *sandbox) bool { return s.policy.IsSharedEntry(to.path) }
	if to.found != nil && !exchange && slices.ContainsFunc(h.judge.layer.sandboxes, takesEntry) {
		flags |= unix.RENAME_NOREPLACE // another program could make it meanwhile
	}
	via := policy.Rename
	if exchange {
		via = policy.Exchange
	}
	err = h.mayMove(&from, &to, via)
	if err == nil && exchange && to.found == nil {
		err = h.mayMove(&to, &from, via)
	} else if err == nil && exchange {
		err = to.found
	}
	if err != nil {
		return failedRename(&from, &to, flags, err)
	}
	if h.judge.indexHash(to.path) != 0 && from.path != to.path {
		act = func() error { return h.replaceIndex(&from, &to, flags) }
	}
	if err := h.journal.Rename(from.at(from.path), to.at(to.path), exchange, func() error { return h.actor.do(act) }); err != nil {
		return err
	}
	h.noteEntry(to.path, true)
	h.noteEntry(from.path, exchange)
	return nil
}

// mayMove judges both ends, and a directory by all that it holds.
func (h *fileHandler) mayMove(from, to *end, via policy.Via) error {
	leaving := policy.Move
	if kind(&from.stat) == unix.S_IFREG {
		leaving = policy.Remove
	}
	arriving := arrival(&from.stat, from.path, via)
	arriving.Path, arriving.Exclusive = to.path, to.found != nil
	for _, q := range []policy.Request{{Op: leaving, Path: from.path, Via: via}, arriving} {
		if err := h.judge.mayChange(q); err != nil {
			return err
		}
	}
	if kind(&from.stat) != unix.S_IFDIR || (!h.globBeneath(from.path) && !h.globBeneath(to.path)) {
		return nil
	}
	if h.floor.Writes(from.path) {
		// A file that the floor is letting the command make could land after
		// the check. Tools fall back to a copy.
		return unix.EXDEV
	}
	return h.mayMoveAll(from.place, from.path, to.path)
}

func (h *fileHandler) globBeneath(dir string) bool {
	return h.judge.layer.anyPolicy(func(r *policy.Resolved) bool { return r.GlobBeneath(dir) })
}

func (h *fileHandler) mayMoveAll(p place, from, to string) error {
	dir, err := h.caller.Hold(unix.Openat(p.dir, p.name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0))
	if err == unix.ENOTDIR {
		return nil
	} else if err != nil {
		return err
	}
	defer h.caller.Drop(dir)
	names, err := proc.ListDir(dir)
	for _, name := range names {
		for _, path := range []string{from, to} {
			q := policy.Request{Op: policy.Remove, Path: path + "/" + name, OwnEntry: true} // as both ends are
			if d, by := h.judge.ask(q, nil, false); by != nil {
				return &denial{q, d, unix.EACCES, by}
			}
		}
		if err := h.mayMoveAll(place{dir: dir, name: name}, from+"/"+name, to+"/"+name); err != nil {
			return err
		}
	}
	return err
}
