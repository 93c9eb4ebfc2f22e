package conformance

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// role is what an argument means to its call.
type role uint8

const (
	aDir  role = iota // the directory that the next argument, a path, starts from
	aPath             // a file that the call acts on
	aFile             // a descriptor that the call acts on
	aText             // a symlink's content, or data
	aOpenFlags
	aResolveFlags // with the open flags and the mode, the agent makes a struct open_how of it
	aAtFlags
	aLinkFlags
	aUnlinkFlags
	aRenameFlags
	aMode
	aNodeMode
	aDevice
	aMask
	aOwner
	aLength
	aTimespecs
	aTimevals
	aUtimbuf
	aAttrName
	aAttrValue
	aAttrFlags
	aAttrArgs // struct xattr_args
	aSize     // of the argument before
	aZero
)

// act is what a call does, whichever of its forms is used.
type act uint8

const (
	opens act = iota
	makes
	removes
	renames
	links
	truncates
	chmods
	chowns
	setsTimes
	setsAttrs
	movesAbout // changes only the caller's own state
	uses       // works on a descriptor, whose access was settled at open
	makesAnonymous
)

type call struct {
	name string
	nr   uintptr
	act  act
	args []role
	// follows is set if a symlink in the last place is followed, absent flags.
	follows bool
	weight  int
}

var calls = append([]call{
	{"openat", unix.SYS_OPENAT, opens, []role{aDir, aPath, aOpenFlags, aMode}, true, 14},
	{"openat2", unix.SYS_OPENAT2, opens, []role{aDir, aPath, aOpenFlags, aMode, aResolveFlags}, true, 14},
	{"mkdirat", unix.SYS_MKDIRAT, makes, []role{aDir, aPath, aMode}, false, 4},
	{"mknodat", unix.SYS_MKNODAT, makes, []role{aDir, aPath, aNodeMode, aDevice}, false, 2},
	{"symlinkat", unix.SYS_SYMLINKAT, makes, []role{aText, aDir, aPath}, false, 3},
	{"unlinkat", unix.SYS_UNLINKAT, removes, []role{aDir, aPath, aUnlinkFlags}, false, 3},
	{"renameat2", unix.SYS_RENAMEAT2, renames, []role{aDir, aPath, aDir, aPath, aRenameFlags}, false, 7},
	{"renameat", unix.SYS_RENAMEAT, renames, []role{aDir, aPath, aDir, aPath}, false, 2},
	{"linkat", unix.SYS_LINKAT, links, []role{aDir, aPath, aDir, aPath, aLinkFlags}, false, 7},
	{"truncate", unix.SYS_TRUNCATE, truncates, []role{aPath, aLength}, true, 2},
	{"fchmodat", unix.SYS_FCHMODAT, chmods, []role{aDir, aPath, aMode}, true, 1},
	{"fchmodat2", unix.SYS_FCHMODAT2, chmods, []role{aDir, aPath, aMode, aAtFlags}, true, 2},
	{"fchmod", unix.SYS_FCHMOD, chmods, []role{aFile, aMode}, true, 1},
	{"fchownat", unix.SYS_FCHOWNAT, chowns, []role{aDir, aPath, aOwner, aOwner, aAtFlags}, true, 2},
	{"fchown", unix.SYS_FCHOWN, chowns, []role{aFile, aOwner, aOwner}, true, 1},
	{"utimensat", unix.SYS_UTIMENSAT, setsTimes, []role{aDir, aPath, aTimespecs, aAtFlags}, true, 4},
	{"setxattr", unix.SYS_SETXATTR, setsAttrs, []role{aPath, aAttrName, aAttrValue, aSize, aAttrFlags}, true, 3},
	{"lsetxattr", unix.SYS_LSETXATTR, setsAttrs, []role{aPath, aAttrName, aAttrValue, aSize, aAttrFlags}, false, 1},
	{"fsetxattr", unix.SYS_FSETXATTR, setsAttrs, []role{aFile, aAttrName, aAttrValue, aSize, aAttrFlags}, true, 2},
	{"setxattrat", unix.SYS_SETXATTRAT, setsAttrs, []role{aDir, aPath, aAtFlags, aAttrName, aAttrArgs, aSize}, true, 1},
	{"removexattr", unix.SYS_REMOVEXATTR, setsAttrs, []role{aPath, aAttrName}, true, 1},
	{"lremovexattr", unix.SYS_LREMOVEXATTR, setsAttrs, []role{aPath, aAttrName}, false, 1},
	{"fremovexattr", unix.SYS_FREMOVEXATTR, setsAttrs, []role{aFile, aAttrName}, true, 1},
	{"removexattrat", unix.SYS_REMOVEXATTRAT, setsAttrs, []role{aDir, aPath, aAtFlags, aAttrName}, true, 1},
	{"umask", unix.SYS_UMASK, movesAbout, []role{aMask}, true, 1},
	{"chdir", unix.SYS_CHDIR, movesAbout, []role{aPath}, true, 1},
	{"fchdir", unix.SYS_FCHDIR, movesAbout, []role{aFile}, true, 1},
	{"write", unix.SYS_WRITE, uses, []role{aFile, aAttrValue, aSize}, true, 1},
	{"ftruncate", unix.SYS_FTRUNCATE, uses, []role{aFile, aLength}, true, 1},
	{"memfd_create", unix.SYS_MEMFD_CREATE, makesAnonymous, []role{aAttrName, aZero}, true, 1},
}, legacyCalls...)

func callNamed(name string) call {
	return calls[slices.IndexFunc(calls, func(c call) bool { return c.name == name })]
}

// placement is where in memory an argument lies.
type placement uint8

const (
	inRegister placement = iota
	inPage
	acrossPages
	atEdge   // its last byte is the last that can be read
	overEdge // its last byte cannot be read
	atNull
	unmapped
)

// arg is one argument. In Data, $W, $H, $O and $T stand for the fixture's
// directories and $P for the process id.
type arg struct {
	N     int64
	Data  string
	Place placement
}

// thread says which of the agent's threads makes a call.
type thread uint8

const (
	mainThread thread = iota
	otherThread
	loneThread // has its own current directory and umask
)

// The agent keeps what it opens at these descriptors.
const (
	firstSlot = 100
	slots     = 8
)

// step is one system call.
type step struct {
	Call   string
	Args   []arg
	Thread thread
	// Slot is where a new descriptor is kept.
	Slot int
}

// do makes a step from numbers, strings and args.
func do(name string, values ...any) step {
	s := step{Call: name, Slot: firstSlot + slots - 1}
	for _, v := range values {
		switch v := v.(type) {
		case int:
			s.Args = append(s.Args, arg{N: int64(v)})
		case string:
			s.Args = append(s.Args, arg{Data: v, Place: inPage})
		default:
			s.Args = append(s.Args, v.(arg))
		}
	}
	return s
}

func (s step) into(slot int) step {
	s.Slot = slot
	return s
}

func (s step) on(t thread) step {
	s.Thread = t
	return s
}

// arg returns the first argument in a role, or nil.
func (s step) arg(r role) *arg {
	if i := slices.Index(callNamed(s.Call).args, r); i >= 0 {
		return &s.Args[i]
	}
	return nil
}

// number returns the bits of an argument that the kernel heeds, or 0.
func (s step) number(r role) int {
	if a := s.arg(r); a != nil {
		return int(int32(a.N))
	}
	return 0
}

func (s step) openFlags() int {
	if s.Call == "creat" {
		return unix.O_CREAT | unix.O_WRONLY | unix.O_TRUNC
	}
	flags := s.number(aOpenFlags)
	if flags&unix.O_PATH != 0 {
		flags &= unix.O_PATH | unix.O_NOFOLLOW | unix.O_DIRECTORY
	}
	return flags
}

// operand is a file that a step acts on. An empty path means dir itself.
type operand struct {
	dir     int
	path    arg
	follows bool
}

func (s step) operands() []operand {
	const exclusive = unix.O_CREAT | unix.O_EXCL
	c, open := callNamed(s.Call), s.openFlags()
	follows := c.follows && s.number(aAtFlags)&unix.AT_SYMLINK_NOFOLLOW == 0 && open&unix.O_NOFOLLOW == 0 && open&exclusive != exclusive ||
		s.number(aLinkFlags)&unix.AT_SYMLINK_FOLLOW != 0
	var all []operand
	dir := unix.AT_FDCWD
	for i, a := range s.Args {
		switch c.args[i] {
		case aDir:
			dir = int(int32(a.N))
		case aFile:
			all = append(all, operand{dir: int(int32(a.N))})
		case aPath:
			all = append(all, operand{dir, a, follows})
			follows = false
		default:
		}
	}
	return all
}

func (s step) String() string {
	c := callNamed(s.Call)
	var args []string
	for i, a := range s.Args {
		args = append(args, a.format(c.args[i]))
	}
	text := s.Call + "(" + strings.Join(args, ", ") + ")"
	if c.act == opens || c.act == makesAnonymous {
		text += fmt.Sprint(" into ", s.Slot)
	}
	return text + [...]string{"", " on another thread", " on a thread with its own cwd"}[s.Thread]
}

func (a arg) format(r role) string {
	text := fmt.Sprintf("%q", a.Data)
	if len(a.Data) > 80 {
		text = fmt.Sprintf("%q...%q(%d bytes)", a.Data[:20], a.Data[len(a.Data)-20:], len(a.Data))
	}
	switch {
	case a.Place != inRegister:
		return [...]string{inPage: text, acrossPages: text + " across pages", atEdge: text + " at the edge",
			overEdge: text + " over the edge", atNull: "NULL", unmapped: "unmapped"}[a.Place]
	case r == aDir && a.N == unix.AT_FDCWD:
		return "AT_FDCWD"
	case r == aMode, r == aNodeMode, r == aMask:
		return fmt.Sprintf("%#o", a.N)
	case r >= aOpenFlags && r <= aRenameFlags, a.N >= 1<<32:
		return fmt.Sprintf("%#x", a.N)
	}
	return fmt.Sprint(a.N)
}
