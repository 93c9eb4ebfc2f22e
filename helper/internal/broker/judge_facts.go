//go:build linux && (amd64 || arm64)

package broker

import (
	"cmp"
	"io/fs"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/policy"
)

// The broker has no rule of its own. What is here finds the facts that
// policy.Request holds: what a file is, who made it, or whose process it describes.

// indexHash returns the length of the hashes in the index at path, or 0 if it is none.
func (j *judge) indexHash(path string) (size int) {
	for _, s := range j.layer.sandboxes {
		size = cmp.Or(size, s.policy.GitIndexHash(path))
	}
	return size
}

// refuseIndex is the denial of a replacement that has failed the check, and so is a plain write.
func (j *judge) refuseIndex(path string) error {
	return cmp.Or(j.may(policy.Request{Op: policy.Write, Path: path}), error(unix.EACCES))
}

// processOf says whose directory of proc(5) holds path. The kernel judges that
// by who opens it, and the broker is not confined.
func (j *judge) processOf(path string) policy.Process {
	switch owner, _ := policy.ProcEntry(path); {
	case owner == 0:
		return policy.NoProcess
	case j.inside(owner):
		return policy.Inside
	}
	return policy.Outside
}

// inSecondProc reports a file of another mount of proc(5), in which the owner
// cannot be told. f.fd is the file, or its directory.
func inSecondProc(f *file) bool {
	if onDisk := unix.Major(f.stat.Dev) != 0; onDisk || strings.HasPrefix(f.path, "/proc/") {
		return false
	}
	var system unix.Statfs_t
	return unix.Fstatfs(f.fd, &system) != nil || system.Type == unix.PROC_SUPER_MAGIC
}

// mayFollowProcLink judges a symlink in any mount of proc(5). Those of the
// sandbox's own processes lead to files, which are judged in their turn.
func (j *judge) mayFollowProcLink(path string) error {
	if secondMount := !strings.HasPrefix(path, "/proc/"); secondMount || j.processOf(path) == policy.Outside {
		return j.may(policy.Request{Op: policy.Read, Path: path, Process: policy.Outside})
	}
	return nil
}

// typeOf returns those type bits of a file that the policy goes by.
func typeOf(st *unix.Stat_t) fs.FileMode {
	switch kind(st) {
	case unix.S_IFDIR:
		return fs.ModeDir
	case unix.S_IFSOCK:
		return fs.ModeSocket
	case unix.S_IFCHR, unix.S_IFBLK:
		return fs.ModeDevice
	}
	return 0
}

// arrival is the act of giving the file at from a new name. The caller sets Path.
func arrival(st *unix.Stat_t, from string, via policy.Via) policy.Request {
	q := policy.Request{Op: policy.Move, Via: via, From: from, Type: typeOf(st)}
	if kind(st) == unix.S_IFREG {
		q.Op = policy.Create
	}
	return q
}
