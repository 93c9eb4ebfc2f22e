//go:build linux && (amd64 || arm64)

package broker

import (
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// The kernel judges /proc by who opens it, and the broker is not confined. So
// it has to keep the command out of other processes, and out of its own.

// publicEntries are those of a process that every user can read.
var publicEntries = []string{"stat", "statm", "status", "cmdline", "comm", "cgroup", "limits", "oom_score", "oom_score_adj", "loginuid", "sessionid", "children"}

// ownSettings are the entries that a process of the sandbox may write:
// debuggers need mem, and thread libraries comm.
var ownSettings = []string{"mem", "comm", "oom_score_adj", "coredump_filter", "clear_refs"}

// procOwner returns the process that a path under /proc belongs to, or 0, and
// the entry, whether it is the process's or one of its threads'.
func procOwner(path string) (pid int, entry string) {
	rest, ok := strings.CutPrefix(path, "/proc/")
	first, entry, _ := strings.Cut(rest, "/")
	pid, err := strconv.Atoi(first)
	if !ok || err != nil {
		return 0, ""
	}
	if thread, ok := strings.CutPrefix(entry, "task/"); ok {
		_, entry, _ = strings.Cut(thread, "/")
	}
	return pid, entry
}

func (c *call) inside(pid int) bool {
	return pid == int(c.TID) || c.Tree.Contains(pid) && (!c.layer.nested() || c.layers.of(pid).in(c.layer.innermost()))
}

// readProcLink is readLink for /proc. It returns nothing for a plain symlink.
func (c *call) readProcLink(link place) (target string, fd int, err error) {
	path, err := c.pathTo(link)
	if err != nil {
		return "", -1, err
	}
	c.viaProc = true
	owner, _ := procOwner(path)
	switch {
	case path == "/proc/self", path == "/proc/thread-self":
		pid, err := c.pid()
		if err != nil {
			return "", -1, err
		}
		if target = strconv.Itoa(pid); link.name != "self" {
			target += "/task/" + strconv.Itoa(int(c.TID))
		}
		return target, -1, nil
	case !strings.HasPrefix(path, "/proc/"), owner != 0 && !c.inside(owner):
		return "", -1, unix.EACCES
	case owner != 0:
		fd, err = c.hold(unix.Openat(link.dir, link.name, unix.O_PATH|unix.O_CLOEXEC, 0))
		return "", fd, err
	}
	return "", -1, nil
}

// mayReadProc applies to a read that the broker performs. f.fd is the file, or its folder.
func (c *call) mayReadProc(f *file) error {
	if owner, entry := procOwner(f.path); owner != 0 && !slices.Contains(publicEntries, entry) && !c.inside(owner) {
		return unix.EACCES
	}
	var fs unix.Statfs_t
	onDisk := unix.Major(f.stat.Dev) != 0
	if !onDisk && !strings.HasPrefix(f.path, "/proc/") && (unix.Fstatfs(f.fd, &fs) != nil || fs.Type == unix.PROC_SUPER_MAGIC) {
		return unix.EACCES // a second mount of it, in which the owner cannot be told
	}
	return nil
}

func (c *call) isOwnSetting(path string) bool {
	owner, entry := procOwner(path)
	return owner != 0 && slices.Contains(ownSettings, entry) && c.inside(owner)
}

// continueInside lets through a call that names a process by a register, which
// the caller cannot change afterwards.
func (c *call) continueInside(pid int) error {
	switch {
	case pid <= 0, c.inside(pid): // the kernel refuses the first itself
		return errContinue
	case unix.Kill(pid, 0) == unix.ESRCH:
		return unix.ESRCH
	}
	return unix.EPERM
}
