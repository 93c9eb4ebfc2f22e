//go:build linux || darwin

package scratch

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Make makes a scratch directory, and holds it.
func Make(path string) error {
	if err := os.Mkdir(path, 0o700); err != nil {
		return err
	}
	Hold(path)
	return nil
}

// Hold marks a directory as in use until this process ends, however it does. A
// file system without locks keeps no mark, but grants no Claim either.
func Hold(dir string) {
	if fd, err := openFolder(dir); err == nil {
		_ = unix.Flock(fd, unix.LOCK_SH|unix.LOCK_NB)
	}
}

func openFolder(dir string) (int, error) {
	return unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// Claim calls use if the directory is this user's and no run holds it, and reports whether it did.
func Claim(dir string, use func()) bool {
	fd, err := openFolder(dir)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if unix.Fstat(fd, &st) != nil || int(st.Uid) != os.Geteuid() || unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) != nil {
		return false
	}
	use()
	return true
}

// Sweep removes the scratch directories that killed runs left in dir. A dir whose
// own size is over budget bytes is listed only now and then, so that the
// average cost stays the same.
func Sweep(dir string, budget int64) {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if unix.Fstat(fd, &st) != nil || st.Size > budget && rand.Int64N(4*st.Size) >= budget {
		return
	}
	var buf [4096]byte
	var names []string
	for {
		n, _ := unix.ReadDirent(fd, buf[:]) // an error ends the list
		if n <= 0 {
			break
		}
		// Most listings hold none, and are not worth parsing.
		if bytes.Contains(buf[:n], []byte(prefix)) {
			_, _, names = unix.ParseDirent(buf[:n], -1, names)
		}
	}
	for _, name := range names {
		// The process id covers the moment before Make holds the directory, and
		// the lock a run in another process namespace.
		if path := filepath.Join(dir, name); makerIsGone(name) {
			Claim(path, func() { _ = Remove(path) }) // a later run tries again
		}
	}
}

func makerIsGone(name string) bool {
	rest, ours := strings.CutPrefix(name, prefix)
	maker, random, _ := strings.Cut(rest, "-")
	if !ours || len(random) != digits {
		return false
	}
	pid, err := strconv.ParseInt(maker, 10, 32)
	return err == nil && pid > 0 && unix.Kill(int(pid), 0) == unix.ESRCH
}
