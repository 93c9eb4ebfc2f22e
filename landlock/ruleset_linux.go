package landlock

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/policy"
)

// Listing directories and executing are not handled, and so always allowed: a
// program cannot be run without being readable.
const (
	read    = ll.AccessFSReadFile
	write   = ll.AccessFSWriteFile | ll.AccessFSTruncate
	control = ll.AccessFSIoctlDev
	entries = ll.AccessFSRemoveDir | ll.AccessFSRemoveFile | ll.AccessFSMakeDir | ll.AccessFSMakeReg |
		ll.AccessFSMakeSock | ll.AccessFSMakeFifo | ll.AccessFSMakeSym | ll.AccessFSRefer
	nodes = ll.AccessFSMakeChar | ll.AccessFSMakeBlock
)

// ABI asks the kernel which version of Landlock it has.
func ABI() (int, error) {
	abi, err := ll.LandlockGetABIVersion()
	switch {
	case errors.Is(err, unix.EOPNOTSUPP):
		return 0, errors.New("this kernel has Landlock switched off: add landlock to its lsm= boot option")
	case err != nil:
		return 0, fmt.Errorf("this kernel offers no Landlock (%w): use Linux 5.15 or later, built with CONFIG_SECURITY_LANDLOCK", err)
	}
	return abi, nil
}

// ruleset is a Landlock ruleset that is being built.
type ruleset struct {
	fd      int
	handled uint64
}

// known leaves out the rights that the ABI does not have.
func known(rights uint64, abi int) uint64 {
	for _, later := range []struct {
		abi   int
		right uint64
	}{{ABIRefer, ll.AccessFSRefer}, {ABITruncate, ll.AccessFSTruncate}, {ABIIoctl, control}} {
		if abi < later.abi {
			rights &^= later.right
		}
	}
	return rights
}

func newRuleset(attr ll.RulesetAttr, abi int) (ruleset, error) {
	attr.HandledAccessFS = known(attr.HandledAccessFS, abi)
	fd, err := ll.LandlockCreateRuleset(&attr, 0)
	if err != nil {
		return ruleset{}, fmt.Errorf("create a Landlock ruleset: %w", err)
	}
	return ruleset{fd, attr.HandledAccessFS}, nil
}

// Ruleset builds the plan and returns its descriptor, for landlock_restrict_self.
// It also grants the files behind the inherited descriptors, as they were opened.
func (p *Plan) Ruleset() (int, error) {
	attr := ll.RulesetAttr{HandledAccessFS: read | write | control | entries | nodes}
	if p.CloseTCP {
		attr.HandledAccessNet = ll.AccessNetBindTCP | ll.AccessNetConnectTCP
	}
	if p.CloseUnix {
		attr.HandledAccessFS |= ll.AccessFSResolveUnix
	}
	if p.ScopesSignals() {
		attr.Scoped = ll.ScopeSignal | ll.ScopeAbstractUnixSocket
	}
	set, err := newRuleset(attr, p.ABI)
	if err != nil {
		return -1, err
	}
	if err := p.fill(set); err != nil {
		_ = unix.Close(set.fd)
		return -1, err
	}
	return set.fd, nil
}

// GrantDir adds a directory that is writable throughout to the plan's ruleset.
func (p *Plan) GrantDir(set, dir int) error {
	rights := known(read|write|entries, p.ABI)
	return ruleset{set, rights}.grant(dir, rights)
}

// fill adds the rules. Listed directories are most of a start, so a second
// CPU shares them, the one with the most hidden names first.
func (p *Plan) fill(set ruleset) error {
	dirs := slices.SortedFunc(maps.Keys(p.Around), func(a, b string) int { return len(p.Around[b]) - len(p.Around[a]) })
	var next atomic.Int64
	around := func() error {
		buf := make([]byte, 4<<10)
		for i := next.Add(1) - 1; i < int64(len(dirs)); i = next.Add(1) - 1 {
			if err := set.grantAround(p, dirs[i], p.Around[dirs[i]], buf); err != nil {
				return fmt.Errorf("grant what %q holds beside hidden paths: %w", dirs[i], err)
			}
		}
		return nil
	}
	other := make(chan error)
	go func() { other <- cmp.Or(p.grantNamed(set), around()) }()
	return cmp.Or(around(), <-other)
}

func (p *Plan) grantNamed(set ruleset) error {
	for _, grant := range []struct {
		paths  []string
		rights uint64
	}{{p.Read, read}, {p.Write, read | write | entries}, {p.Devices, read | write | control}, {p.Sockets, ll.AccessFSResolveUnix}} {
		for _, path := range grant.paths {
			if err := set.grantAt(unix.AT_FDCWD, path, grant.rights); err != nil {
				return fmt.Errorf("grant %q: %w", path, err)
			}
		}
	}
	for _, fd := range p.Streams() {
		if err := set.grantStream(fd); err != nil {
			return fmt.Errorf("grant descriptor %d: %w", fd, err)
		}
	}
	return nil
}

// OpenPlain opens a path that has no symlink in it, and fails on one that has:
// a resolved policy's paths had none, so it was put there since. See
// RESOLVE_NO_SYMLINKS in openat2(2).
func OpenPlain(dir int, path string, flags int, mode uint32) (int, error) {
	flags |= unix.O_CLOEXEC
	how := unix.OpenHow{Flags: uint64(flags), Mode: uint64(mode), Resolve: unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(dir, path, &how)
	if err != unix.ENOSYS {
		return fd, err
	}
	// Inside sbx, openat2 cannot give O_PATH for every file.
	above, name := filepath.Split(strings.TrimRight(path, "/"))
	if name == "" {
		above, name = "", "/"
	}
	if above != "" {
		if dir, err = OpenPlain(dir, above, unix.O_PATH|unix.O_DIRECTORY, 0); err != nil {
			return -1, err
		}
		defer unix.Close(dir)
	}
	var st unix.Stat_t
	fd, err = unix.Openat(dir, name, flags|unix.O_NOFOLLOW, mode)
	if err == nil && unix.Fstat(fd, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFLNK {
		_ = unix.Close(fd)
		return -1, unix.ELOOP
	}
	return fd, err
}

// unreachable reports an error that the command would meet on that path too.
func unreachable(err error) bool {
	return err == unix.ENOENT || err == unix.ENOTDIR || err == unix.ELOOP || err == unix.EACCES ||
		err == unix.ENOTCONN || err == unix.ESTALE || err == unix.EIO || err == unix.ENAMETOOLONG
}

func (s ruleset) grantAt(dir int, path string, rights uint64) error {
	fd, err := OpenPlain(dir, path, unix.O_PATH, 0)
	if unreachable(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer unix.Close(fd)
	return s.grant(fd, rights)
}

func (s ruleset) grant(fd int, rights uint64) error {
	err := ll.LandlockAddPathBeneathRule(s.fd, &ll.PathBeneathAttr{AllowedAccess: rights & s.handled, ParentFd: fd}, 0)
	if err == unix.EBADFD {
		return nil // a pipe, socket or the like, which Landlock does not judge
	}
	return err
}

func (s ruleset) grantAround(p *Plan, path string, skip []string, buf []byte) error {
	dir, err := OpenPlain(unix.AT_FDCWD, path, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if unreachable(err) {
		// A directory that can be searched but not listed, as /home often is,
		// grants nothing but the way to the next directory of the plan.
		return nil
	} else if err != nil {
		return err
	}
	defer unix.Close(dir)
	for {
		n, err := unix.Getdents(dir, buf)
		if n <= 0 {
			return err
		}
		// unix.ParseDirent drops the type, which saves opening every symlink.
		for rest := buf[:n]; len(rest) > 0; {
			size := binary.NativeEndian.Uint16(rest[16:])
			kind, name := rest[18], unix.ByteSliceToString(rest[19:size])
			rest = rest[size:]
			if kind == unix.DT_LNK || name == "." || name == ".." {
				continue
			}
			if !slices.Contains(skip, policy.Fold(name)) {
				err = s.grantAt(dir, name, read)
			} else if inner, ok := p.lookalike(filepath.Join(path, name)); ok {
				err = s.grantAround(p, filepath.Join(path, name), inner, make([]byte, len(buf)))
			}
			if err != nil {
				return err
			}
		}
	}
}

func (s ruleset) grantStream(fd int) error {
	stream, ok := StreamAt(fd)
	if !ok {
		return nil
	}
	var rights uint64
	if stream.Read {
		rights |= read
	}
	if stream.Write {
		rights |= write
	}
	if stream.Device {
		rights |= control
	}
	return s.grant(fd, rights)
}

// Stream is the file behind an inherited descriptor, and how it may be reopened.
type Stream struct {
	Dev, Ino            uint64
	Read, Write, Device bool
}

// StreamAt describes fd, unless it is closed or would grant more than one file.
func StreamAt(fd int) (Stream, bool) {
	var st unix.Stat_t
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil || flags&unix.O_PATH != 0 || unix.Fstat(fd, &st) != nil || st.Mode&unix.S_IFMT == unix.S_IFDIR {
		return Stream{}, false
	}
	mode := flags & unix.O_ACCMODE
	return Stream{
		Dev: uint64(st.Dev), Ino: st.Ino, //nolint:unconvert // 32 bits on some architectures
		Device: st.Mode&unix.S_IFMT == unix.S_IFCHR,
		Read:   mode == unix.O_RDONLY || mode == unix.O_RDWR, Write: mode == unix.O_WRONLY || mode == unix.O_RDWR,
	}, mode != unix.O_ACCMODE
}

// ConfineBinds lets the calling thread make sockets beneath dir and nowhere
// else, for good. The thread must be locked, and must end afterwards.
func ConfineBinds(dir int) error {
	set, err := newRuleset(ll.RulesetAttr{HandledAccessFS: ll.AccessFSMakeSock}, ABIFiles)
	if err != nil {
		return err
	}
	defer unix.Close(set.fd)
	if err := set.grant(dir, ll.AccessFSMakeSock); err != nil {
		return err
	}
	return Restrict(set.fd)
}

// Restrict puts the calling thread under a ruleset, for good: see landlock_restrict_self(2).
func Restrict(ruleset int) error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	return ll.LandlockRestrictSelf(ruleset, 0)
}

// lookalike reports a readable directory that is left out of a listing only because
// its name differs in case alone from one that leads to a hidden path. It has to
// be listed too, leaving out skip. Only a listing can find one at no cost.
func (p *Plan) lookalike(dir string) (skip []string, ok bool) {
	if _, planned := p.Around[dir]; planned {
		return nil, false
	}
	skip = p.skip[policy.Fold(dir)]
	return skip, skip != nil && p.policy.MayRead(dir)
}
