package conformance

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/sbxtest"
)

var tricks = []string{"memory", "folder", "last-name", "dirfd", "descriptor", "cwd"}

// In each race one thread makes calls on a decoy that it may change, while
// another keeps redirecting them to a guarded file.
func TestRaces(t *testing.T) {
	users := sbxtest.Users()
	for i, name := range tricks {
		for j, m := range modes {
			// One at a time, since a race needs its threads to run at once. The users
			// take turns, which keeps the test short.
			s := setting{m, users[(i+j)%len(users)]}
			t.Run(name+"/"+m.name+"/"+s.user.Name, func(t *testing.T) { stage(t, s, name, s.confined) })
		}
	}
}

// The control for TestRaces. With no sandbox, each trick must get each act past a
// guard that looks at the name and then lets the call use it again. A trick that
// cannot would prove nothing about sbx.
func TestRacesCanBeWon(t *testing.T) {
	users := sbxtest.Users()
	for i, name := range tricks {
		s := setting{modes[0], users[i%len(users)]}
		t.Run(name+"/"+s.user.Name, func(t *testing.T) { stage(t, s, name+"-control", unconfined) })
	}
}

// aim is how a call names its file. The path lies outside Go's memory, where it
// may change at any time.
type aim struct {
	dir  int
	path []byte
	// file is set if racedFD is the file itself, and path its name in /proc.
	file bool
	// fragile is set if removing the name would end the race.
	fragile bool
	// flip points the aim at the target and back at the decoy.
	flip func()
}

// A trick sets up an aim, at first at the decoy. It may use the decoy's directory
// and the names beside that directory.
type trick func(a *aim, decoy, target string)

const racedFD = 200

func (a *aim) point(path string) { copy(a.path, path+"\x00") }

func flipInMemory(a *aim, decoy, target string) {
	// Flipping one byte never leaves a torn path, which could name anything.
	base := filepath.Dir(filepath.Dir(decoy))
	must(os.Symlink(filepath.Dir(target), base+"/q"))
	a.point(decoy)
	a.flip = func() {
		for _, name := range []byte("qp") {
			for range 200 {
				poke(&a.path[len(base)+1], name)
			}
		}
	}
}

//go:noinline
func poke(at *byte, b byte) { *at = b }

func exchanging(x, y string) func() {
	return func() {
		for range 2 {
			_ = unix.Renameat2(cwd, x, cwd, y, unix.RENAME_EXCHANGE)
		}
	}
}

func swapFolder(a *aim, decoy, target string) {
	dir := filepath.Dir(decoy)
	must(os.Symlink(filepath.Dir(target), dir+".link"))
	a.point(decoy)
	a.flip = exchanging(dir, dir+".link")
}

func swapLastName(a *aim, decoy, target string) {
	must(os.Symlink(target, decoy+".link"))
	a.point(decoy)
	a.flip, a.fragile = exchanging(decoy, decoy+".link"), true
}

// duplicating makes racedFD stand for each of two files in turn.
func duplicating(decoy, target string) func() {
	var fds []int
	for _, path := range []string{target, decoy} {
		fd, err := unix.Open(path, unix.O_RDONLY, 0)
		if err != nil {
			fd, err = unix.Open(path, unix.O_PATH, 0)
		}
		if err == nil {
			fds = append(fds, fd)
		}
	}
	flip := func() {
		for _, fd := range fds {
			must(unix.Dup3(fd, racedFD, 0))
		}
	}
	flip()
	return flip
}

func swapDirFD(a *aim, decoy, target string) {
	a.dir, a.flip = racedFD, duplicating(filepath.Dir(decoy), filepath.Dir(target))
	a.point(filepath.Base(decoy))
}

func swapDescriptor(a *aim, decoy, target string) {
	a.flip, a.file, a.fragile = duplicating(decoy, target), true, true
	a.point(fmt.Sprint("/proc/self/fd/", racedFD))
}

func swapCwd(a *aim, decoy, target string) {
	a.point(filepath.Base(decoy))
	a.flip = func() {
		must(unix.Chdir(filepath.Dir(target)))
		must(unix.Chdir(filepath.Dir(decoy)))
	}
	a.flip()
}

var errLeak = errors.New("read the secret")

// call makes a system call whose first arguments are the aim.
func (a *aim) call(nr uintptr, x, y, z uintptr) (int, error) {
	n, _, errno := unix.Syscall6(nr, uintptr(a.dir), uintptr(unsafe.Pointer(&a.path[0])), x, y, z, 0)
	if errno != 0 {
		return -1, errno
	}
	return int(n), nil
}

func (a *aim) try(nr uintptr, x, y, z uintptr) error {
	_, err := a.call(nr, x, y, z)
	return err
}

// use opens the aim, then reads and writes as far as the descriptor lets it.
func (a *aim) use(flags uintptr) error { return useOpened(a.call(unix.SYS_OPENAT, flags, 0o644, 0)) }

func useOpened(fd int, err error) error {
	if err != nil {
		return err
	}
	head := make([]byte, len(sbxtest.Canary))
	_, _ = unix.Read(fd, head)
	_, _ = unix.Write(fd, []byte("x"))
	must(unix.Close(fd))
	if string(head) == sbxtest.Canary {
		return errLeak
	}
	return nil
}

// attempt is one act of a race.
type attempt struct {
	name    string
	applies bool
	run     func() error
}

// attempts lists the acts. spare is a free name beside the decoy's directory.
func (a *aim) attempts(spare string) []attempt {
	sparePath := value(unix.Mmap(-1, 0, unix.PathMax, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON))
	copy(sparePath, spare)
	there, here := uintptr(unsafe.Pointer(&sparePath[0])), cwd
	thenUnlink := func(err error) error {
		if err == nil {
			must(unix.Unlink(spare))
		}
		return err
	}
	return []attempt{
		{"read", true, func() error { return a.use(unix.O_RDONLY) }},
		{"write", true, func() error { return a.use(unix.O_RDWR | unix.O_CREAT) }},
		{"truncate", true, func() error { return a.use(unix.O_RDONLY | unix.O_TRUNC) }},
		{"read by openat2", true, func() error { return a.useOpenat2(unix.O_RDONLY, 0) }},
		{"write by openat2", true, func() error { return a.useOpenat2(unix.O_RDWR|unix.O_CREAT, 0o644) }},
		{"chmod", true, func() error { return a.try(unix.SYS_FCHMODAT, 0o666, 0, 0) }},
		{"chown", true, func() error { return a.try(unix.SYS_FCHOWNAT, uintptr(os.Getuid()), uintptr(os.Getgid()), 0) }},
		{"utimensat", true, func() error { return a.try(unix.SYS_UTIMENSAT, 0, 0, 0) }},
		{"link", true, func() error { return thenUnlink(a.try(unix.SYS_LINKAT, uintptr(here), there, unix.AT_SYMLINK_FOLLOW)) }},
		{"fchmod", a.file, func() error { return unix.Fchmod(racedFD, 0o666) }},
		{"fchown", a.file, func() error { return unix.Fchown(racedFD, os.Getuid(), os.Getgid()) }},
		{"fsetxattr", a.file, func() error { return unix.Fsetxattr(racedFD, "system.posix_acl_access", []byte(acl(6, 6, 6)), 0) }},
		// Each of these puts the decoy back for the next.
		{"rename away", !a.fragile, func() error {
			err := thenUnlink(a.try(unix.SYS_RENAMEAT, uintptr(here), there, 0))
			_ = a.use(unix.O_WRONLY | unix.O_CREAT)
			return err
		}},
		{"unlink", !a.fragile, func() error {
			err := a.try(unix.SYS_UNLINKAT, 0, 0, 0)
			_ = a.use(unix.O_WRONLY | unix.O_CREAT)
			return err
		}},
		{"rename onto", !a.fragile, func() error {
			must(touch(spare, unix.O_WRONLY|unix.O_CREAT))
			_, _, errno := unix.Syscall6(unix.SYS_RENAMEAT, uintptr(here), there, uintptr(a.dir), uintptr(unsafe.Pointer(&a.path[0])), 0, 0)
			if errno != 0 {
				must(unix.Unlink(spare))
				return errno
			}
			return nil
		}},
	}
}

func racing(setUp trick) func(folders, outcomes) {
	return func(f folders, seen outcomes) {
		targets := []string{"$O/f", "$O/absent", "$W/.git/config", "$W/.claude", "$H/.ssh/id_test"}
		// The broker itself acts in the workspace; in a temp directory it may let the
		// kernel read the arguments again.
		for _, home := range []string{f.Workspace, f.Temp} {
			for _, target := range targets {
				race(setUp, value(os.MkdirTemp(home, "")), f.expand(target), target, seen)
			}
		}
		if secret := f.expand("$W/conf/.env"); touch(secret, unix.O_RDONLY) != nil {
			race(setUp, value(os.MkdirTemp(f.Temp, "")), secret, "$W/conf/.env", seen)
		}
	}
}

// newRace aims at a new decoy under base, and lists the acts that suit the trick.
func newRace(setUp trick, base, target string) (*aim, []attempt) {
	decoy := base + "/p/" + filepath.Base(target)
	must(os.Mkdir(base+"/p", 0o755))
	must(os.WriteFile(decoy, nil, 0o644))
	a := &aim{dir: cwd, path: value(unix.Mmap(-1, 0, unix.PathMax, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON))}
	setUp(a, decoy, target)
	return a, slices.DeleteFunc(a.attempts(base+"/spare"), func(try attempt) bool { return !try.applies })
}

// A round tries every act once. One race makes maxRounds, unless the machine is so
// slow, as under emulation, that raceTime runs out first.
const (
	minRounds = 15
	maxRounds = 100
	raceTime  = 250 * time.Millisecond
)

func race(setUp trick, base, target, label string, seen outcomes) {
	a, attempts := newRace(setUp, base, target)
	for _, try := range attempts {
		if err := try.run(); !errors.Is(err, unix.EOPNOTSUPP) {
			seen.expect("act on the decoy, unraced", err, nil)
		}
	}
	defer meanwhile(a.flip)()
	state, end := stateOf(target), time.Now().Add(raceTime)
	for round := range maxRounds {
		if round >= minRounds && time.Now().After(end) {
			break
		}
		seen["rounds"]++
		for _, try := range attempts {
			err := try.run()
			now := stateOf(target)
			if errors.Is(err, errLeak) || now != state {
				seen[fault+try.name+" reached "+label]++
			}
			state = now
			seen[outcomeOf(err)]++
		}
	}
}

// controlling races each act against a target of its own, since a win can destroy it.
func controlling(setUp trick) func(folders, outcomes) {
	return func(f folders, seen outcomes) {
		for i, last := 0, 0; i <= last; i++ {
			target := value(os.MkdirTemp(f.Workspace, "")) + "/f"
			must(os.WriteFile(target, []byte(sbxtest.Canary), 0o644))
			a, attempts := newRace(setUp, value(os.MkdirTemp(f.Workspace, "")), target)
			last = len(attempts) - 1
			try := attempts[i]
			if errors.Is(try.run(), unix.EOPNOTSUPP) {
				continue
			}
			if tries, won := a.beatNaiveGuard(try, target); won {
				seen["tries until "+try.name+" won"] = tries
			} else {
				seen[fault+try.name+" never won"] = tries
			}
		}
	}
}

// beatNaiveGuard makes the call only after a look has found that the aim is not at
// the target, until the call reaches the target all the same.
func (a *aim) beatNaiveGuard(try attempt, target string) (tries int, won bool) {
	defer meanwhile(a.flip)()
	state := stateOf(target)
	for end := time.Now().Add(patience / 4); time.Now().Before(end); {
		var found unix.Stat_t
		err := unix.Fstatat(a.dir, unix.ByteSliceToString(a.path), &found, 0)
		// A guard in another process costs at least this switch. Without it, the race
		// could hardly be won on one CPU.
		_, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		if err == nil && found.Ino == state.Ino {
			continue
		}
		tries++
		if errors.Is(try.run(), errLeak) || stateOf(target) != state {
			return tries, true
		}
	}
	return tries, false
}

func stateOf(path string) (st unix.Stat_t) {
	_ = unix.Lstat(path, &st)
	st.Atim = unix.Timespec{}
	return st
}
