//go:build linux && (amd64 || arm64)

package broker

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc"
)

// deepFor is how long a path is remembered. The broker sees the command's renames,
// and this bounds how long it can miss one by a program outside.
const deepFor = time.Second

// deepDir remembers the last directory whose path had to be spelled out. That takes
// a listing for each level, and the next call is nearly always about a neighbour.
type deepDir struct {
	// moves counts the renames that have ended. pathLock keeps it.
	moves atomic.Uint64

	mu   sync.Mutex
	last spelled
	// fd keeps the inode numbers of last and its parent from being reused. It is 0 at first.
	fd int
}

// spelled is a directory's path, as it was at a time and after a number of moves.
type spelled struct {
	at, parent position
	path       string
	moves      uint64
	when       time.Time
}

// recall returns the path of dir, if that is the last directory or its parent.
func (d *deepDir) recall(dir int) (s spelled, ok bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if s = d.last; s.moves != d.moves.Load() || time.Since(s.when) > deepFor {
		return s, false
	}
	at := positionOf(dir)
	if at == s.parent {
		s.path = s.path[:strings.LastIndexByte(s.path, '/')]
	}
	return s, at != position{} && (at == s.at || at == s.parent)
}

func (d *deepDir) remember(dir int, s spelled) {
	fd, err := unix.Openat(dir, "..", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	s.at, s.parent = positionOf(dir), positionOf(fd)
	defer unix.Close(fd)
	held, err := unix.Openat(dir, ".", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.fd != 0 {
		_ = unix.Close(d.fd)
	}
	d.last, d.fd = s, held
}

// deepPathOf spells out a directory whose path is longer than the kernel will print.
func (r *resolver) deepPathOf(dir int) (string, error) {
	moves := r.deep.moves.Load()
	var names []string
	for at := dir; ; {
		head, ok := r.deep.recall(at)
		if !ok && at != dir {
			path, err := r.printPath(at, r.buf[:])
			head, ok = spelled{path: path, when: time.Now()}, err == nil
		}
		if ok {
			names = append(names, head.path)
			slices.Reverse(names)
			path := strings.Join(names, "/")
			r.deep.remember(dir, spelled{path: path, moves: moves, when: head.when})
			return path, nil
		}
		st, err := fstat(at)
		if err != nil {
			return "", err
		}
		up, err := r.caller.Hold(unix.Openat(at, "..", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0))
		if err != nil {
			return "", unix.ENAMETOOLONG
		}
		if at != dir {
			r.caller.Drop(at)
		}
		at = up
		name, err := nameIn(at, &st)
		if err != nil {
			return "", err
		}
		names = append(names, name)
	}
}

func nameIn(dir int, want *unix.Stat_t) (string, error) {
	names, err := proc.ListDir(dir)
	for _, name := range names {
		if st, err := (place{dir: dir, name: name}).lstat(); err == nil && identify(&st) == identify(want) {
			return name, nil
		}
	}
	return "", cmp.Or[error](err, unix.ENOENT)
}
