//go:build linux && (amd64 || arm64)

package broker

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/policy"
)

// These are the rules that the broker adds to the policy's. They depend on what only it
// knows: what a file is, who made it, or whose process it describes.

// indexHash returns the length of the hashes in the index at path, or 0 if it is none.
func (j *judge) indexHash(path string) (size int) {
	for _, s := range j.layer.sandboxes {
		size = cmp.Or(size, s.policy.GitIndexHash(path))
	}
	return size
}

// refuseIndex is the denial of any change to an index but a checked replacement.
func (j *judge) refuseIndex(path string) error {
	d := policy.Decision{Why: "an index can only be replaced, by one that names no path outside its working tree"}
	return &denial{policy.Request{Op: policy.Write, Path: path}, d, unix.EACCES, j.layer.innermost()}
}

// The kernel judges proc(5) by who opens it, and the broker is not confined. So
// it has to keep the command out of other processes, and out of its own.

// publicEntries are those of a process that every user can read.
var publicEntries = []string{
	"stat", "statm", "status", "cmdline", "comm", "cgroup", "limits",
	"oom_score", "oom_score_adj", "loginuid", "sessionid", "children",
}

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

// mayReadProc applies to a read that the broker performs. f.fd is the file, or its directory.
func (j *judge) mayReadProc(f *file) error {
	if owner, entry := procOwner(f.path); owner != 0 && !slices.Contains(publicEntries, entry) && !j.inside(owner) {
		return unix.EACCES
	}
	if onDisk := unix.Major(f.stat.Dev) != 0; onDisk || strings.HasPrefix(f.path, "/proc/") {
		return nil
	}
	var fs unix.Statfs_t
	if unix.Fstatfs(f.fd, &fs) != nil || fs.Type == unix.PROC_SUPER_MAGIC {
		return unix.EACCES // a second mount of it, in which the owner cannot be told
	}
	return nil
}

// mayFollowProcLink applies to a symlink in any mount of proc(5).
func (j *judge) mayFollowProcLink(path string) error {
	owner, _ := procOwner(path)
	secondMount := !strings.HasPrefix(path, "/proc/")
	if secondMount || (owner != 0 && !j.inside(owner)) {
		return unix.EACCES
	}
	return nil
}

// isOwnSetting reports an entry of /proc that the caller may write whatever the policy says.
func (j *judge) isOwnSetting(path string) bool {
	owner, entry := procOwner(path)
	return owner != 0 && slices.Contains(ownSettings, entry) && j.inside(owner)
}

// isStrayDevice reports a device node that q may open only because it was left in an
// ordinary directory. A rule for a path in /dev has to allow a device.
func (j *judge) isStrayDevice(q policy.Request, st *unix.Stat_t) bool {
	if !isDevice(st) {
		return false
	}
	rule := j.decide(q).Rule
	return rule == nil || !policy.Within(rule.Path, "/dev") || policy.Within(q.Path, "/dev/shm")
}

// exposesSocket reports a move that could give a host's socket a name that the policy allows.
func (j *judge) exposesSocket(st *unix.Stat_t, from, to string) bool {
	if kind(st) != unix.S_IFSOCK && kind(st) != unix.S_IFDIR {
		return false
	}
	// Each policy counts alone: an outer sandbox may own a socket that it does not name.
	return j.layer.anyPolicy(func(r *policy.Resolved) bool {
		named := func(path string) bool { return r.Decide(policy.Request{Op: policy.ConnectUnix, Path: path}).Allowed }
		return named(to) && !named(from)
	})
}

// A read-only command may make entries in /dev/shm, as shm_open(3) and sem_open(3)
// do, and change its own. file_shm.go keeps the record.

// takesEntry reports a name at the top of the sandbox's shared memory directory.
func (s *sandbox) takesEntry(name string) bool {
	return s.policy.SharedMemory != "" && path.Dir(name) == s.policy.SharedMemory
}

// madeEntry reports a name that is, or lies in, an entry that the command made.
func (s *sandbox) madeEntry(name string) bool {
	if s.policy.SharedMemory == "" {
		return false
	}
	rest, ok := strings.CutPrefix(name, s.policy.SharedMemory+"/")
	top, _, _ := strings.Cut(rest, "/")
	_, made := s.memory.made.Load(s.policy.SharedMemory + "/" + top)
	return ok && made
}

// lookupDenial words the failure of a DNS lookup, as that of the connection q which it was for.
func (s *sandbox) lookupDenial(q policy.Request) policy.Decision {
	d := s.policy.Decide(q)
	switch {
	case d.Allowed:
		d = policy.Decision{Why: "only the proxy leads out, and the program did not use it"}
	case s.proxyPort == 0:
		d.Why = "no network"
	}
	return d
}
