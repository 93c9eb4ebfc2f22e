//go:build linux && (amd64 || arm64)

package broker

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/policy"
)

// end is one side of a rename.
type end struct {
	place
	path  string
	stat  unix.Stat_t
	found error
}

func (c *call) rename(fromName, toName name, flags uint) error {
	exchange := flags&unix.RENAME_EXCHANGE != 0
	switch {
	case flags&^(unix.RENAME_NOREPLACE|unix.RENAME_EXCHANGE|unix.RENAME_WHITEOUT) != 0, exchange && flags != unix.RENAME_EXCHANGE:
		return unix.EINVAL
	case flags&unix.RENAME_WHITEOUT != 0:
		return unix.EPERM // it leaves a device node
	}
	var from, to end
	var err error
	if from.place, err = c.placeOf(fromName); err != nil {
		return err
	}
	if to.place, err = c.placeOf(toName); err != nil {
		return c.asKernelWould(from.place, err)
	}
	act := func() error { return unix.Renameat2(from.dir, from.last(), to.dir, to.last(), flags) }
	if from.special() || to.special() {
		return act() // it can only fail, and knows how
	}
	defer c.exclude()()
	for _, e := range []*end{&from, &to} {
		if e.path, err = c.pathTo(e.place); err != nil {
			return err
		}
		e.stat, e.found = e.lstat()
	}
	if from.found != nil {
		return failedRename(&from, &to, flags, from.found)
	}
	if to.found != nil && !exchange && slices.ContainsFunc(c.layer.sandboxes, func(s *sandbox) bool { return s.takesEntry(to.path) }) {
		flags |= unix.RENAME_NOREPLACE // another program could make it meanwhile
	}
	err = c.mayMove(&from, &to)
	if err == nil && exchange && to.found == nil {
		err = c.mayMove(&to, &from)
	} else if err == nil && exchange {
		err = to.found
	}
	if err != nil {
		return failedRename(&from, &to, flags, err)
	}
	if from.path != to.path && (c.indexHash(to.path) != 0 || exchange && c.indexHash(from.path) != 0) {
		act = func() error { return c.replaceIndex(&from, &to, flags) }
	}
	if err := c.act(act); err != nil {
		return err
	}
	c.noteEntry(to.path, true)
	if _, err := from.lstat(); err != nil {
		c.noteEntry(from.path, false)
	}
	return nil
}

// failedRename returns the error that the kernel finds before it would come to last.
func failedRename(from, to *end, flags uint, last error) error {
	for _, e := range []*end{from, to} {
		if _, err := (place{dir: e.dir, name: "."}).lstat(); err != nil {
			return err
		}
	}
	switch {
	case mountID(from.dir) != mountID(to.dir):
		return unix.EXDEV
	case from.found != nil:
		return from.found
	case to.found != nil && (to.found != unix.ENOENT || flags&unix.RENAME_EXCHANGE != 0 || policy.Within(to.path, "/proc")):
		return to.found
	case to.found == nil && flags&unix.RENAME_NOREPLACE != 0:
		return unix.EEXIST
	case from.path != to.path && (policy.Within(to.path, from.path) || policy.Within(from.path, to.path) && flags&unix.RENAME_EXCHANGE != 0):
		return unix.EINVAL
	case from.path != to.path && policy.Within(from.path, to.path):
		return unix.ENOTEMPTY
	case kind(&from.stat) != unix.S_IFDIR && (from.slashes != "" || to.slashes != "" && flags&unix.RENAME_EXCHANGE == 0),
		flags&unix.RENAME_EXCHANGE != 0 && kind(&to.stat) != unix.S_IFDIR && to.slashes != "":
		return unix.ENOTDIR
	case from.path == to.path:
		return nil
	}
	return last
}

func mountID(fd int) uint64 {
	var st unix.Statx_t
	_ = unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &st) // only the choice of errno depends on it
	return st.Mnt_id
}

// mayMove judges both ends, and a folder by all that it holds.
func (c *call) mayMove(from, to *end) error {
	leaving := policy.Move
	if kind(&from.stat) == unix.S_IFREG {
		leaving = policy.Remove
	}
	if err := c.mayChange(leaving, from.path, false); err != nil {
		return err
	}
	if err := c.mayChange(arrival(&from.stat), to.path, to.found != nil); err != nil {
		return err
	}
	if c.opensSocket(&from.stat, from.path, to.path) {
		return unix.EACCES
	}
	if kind(&from.stat) != unix.S_IFDIR || !c.globBeneath(from.path) && !c.globBeneath(to.path) {
		return nil
	}
	if c.Floor.Writes(from.path) {
		// A file that the floor is letting the command make could land after
		// the check. Tools fall back to a copy.
		return unix.EXDEV
	}
	return c.mayMoveAll(from.place, from.path, to.path)
}

// opensSocket reports a move that could give a host's socket a name that the policy allows.
func (c *call) opensSocket(st *unix.Stat_t, from, to string) bool {
	// Each policy counts alone: an outer sandbox may own a socket that it does not name.
	return (kind(st) == unix.S_IFSOCK || kind(st) == unix.S_IFDIR) && c.layer.anyPolicy(func(r *policy.Resolved) bool {
		named := func(path string) bool { return r.Decide(policy.Request{Op: policy.ConnectUnix, Path: path}).Allowed }
		return named(to) && !named(from)
	})
}

func (c *call) globBeneath(dir string) bool {
	return c.layer.anyPolicy(func(r *policy.Resolved) bool { return r.GlobBeneath(dir) })
}

func (c *call) mayMoveAll(p place, from, to string) error {
	dir, err := c.hold(unix.Openat(p.dir, p.name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0))
	if err == unix.ENOTDIR {
		return nil
	} else if err != nil {
		return err
	}
	defer c.drop(dir)
	names, err := list(dir)
	for _, name := range names {
		for _, path := range []string{from, to} {
			q := policy.Request{Op: policy.Remove, Path: path + "/" + name}
			if d, by := c.ask(q, nil); by != nil {
				return &denial{q, d, unix.EACCES, by}
			}
		}
		if err := c.mayMoveAll(place{dir: dir, name: name}, from+"/"+name, to+"/"+name); err != nil {
			return err
		}
	}
	return err
}
