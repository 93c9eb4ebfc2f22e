package conformance

import (
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// request is one order to an agent: move to a new tree and make the calls, or
// only say where the calls would land.
type request struct {
	Enter  *folders
	Steps  []step
	Locate bool
}

// result is all that a program can see of the last step.
type result struct {
	Errno  unix.Errno
	Detail string
	Places []place
}

func (r result) String() string {
	if r.Errno != 0 {
		return unix.ErrnoName(r.Errno)
	}
	return "success " + r.Detail
}

// place is where an operand leads. Path is empty if it leads nowhere, and Type
// is 0 if nothing is there yet.
type place struct {
	Path string
	Type uint32
	// Readable is set for a directory or a regular file whose mode lets the agent read it.
	Readable bool
}

// agent makes raw system calls on order, in the sandbox or bare.
type agent struct {
	folders
	threads [loneThread + 1]chan func()
	// memory has one region for each argument, and one for what they point to.
	// An unreadable page follows each.
	memory [7][]byte
}

func serve() {
	var a agent
	const size = 2 << 16
	for i := range a.memory {
		region := value(unix.Mmap(-1, 0, size+os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON))
		must(unix.Mprotect(region[size:], unix.PROT_NONE))
		a.memory[i] = region[:size]
	}
	for _, t := range []thread{otherThread, loneThread} {
		a.threads[t] = make(chan func())
		go func() {
			runtime.LockOSThread()
			blockPreemption()
			if t == loneThread {
				must(unix.Unshare(unix.CLONE_FS))
			}
			for job := range a.threads[t] {
				job()
			}
		}()
	}
	in, out := gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout)
	for {
		var q request
		err := in.Decode(&q)
		if errors.Is(err, io.EOF) {
			return
		}
		must(err)
		must(out.Encode(a.answer(q)))
	}
}

func (a *agent) on(t thread, job func()) {
	if t == mainThread {
		job()
		return
	}
	done := make(chan struct{})
	a.threads[t] <- func() { job(); close(done) }
	<-done
}

func (a *agent) answer(q request) (r result) {
	if q.Enter != nil {
		a.folders = *q.Enter
		for slot := range slots {
			_ = unix.Close(firstSlot + slot)
		}
		for _, t := range []thread{mainThread, loneThread} {
			a.on(t, func() {
				unix.Umask(0o022)
				must(unix.Chdir(a.Workspace))
			})
		}
	}
	for _, s := range q.Steps {
		a.on(s.Thread, func() {
			if q.Locate {
				r = result{Places: a.locateAll(s)}
			} else {
				r = a.perform(s)
			}
		})
	}
	return r
}

func (a *agent) perform(s step) result {
	c := callNamed(s.Call)
	var raw [6]uintptr
	for i, v := range s.Args {
		raw[i] = a.store(i, c.args[i], v)
	}
	if s.Call == "openat2" {
		raw[2], raw[3] = a.storeHow(s), unix.SizeofOpenHow
	}
	lowest := value(unix.Dup(0))
	must(unix.Close(lowest))
	n, _, errno := unix.Syscall6(c.nr, raw[0], raw[1], raw[2], raw[3], raw[4], raw[5])
	// A rename anywhere on the machine can spoil a scoped lookup.
	for tries := 0; errno == unix.EAGAIN && s.Call == "openat2" && tries < 100; tries++ {
		n, _, errno = unix.Syscall6(c.nr, raw[0], raw[1], raw[2], raw[3], 0, 0)
	}
	if errno != 0 {
		return result{Errno: errno}
	}
	if c.act == opens || c.act == makesAnonymous {
		fd := int(n)
		if s.opensPathWithOpenat2() {
			asPathOnly(fd)
		}
		detail := fmt.Sprintf("lowest=%t %s", fd == lowest, a.describeOpen(fd))
		must(unix.Dup3(fd, s.Slot, 0))
		must(unix.Close(fd))
		return result{Detail: detail}
	}
	// A later step may undo this one, so the final tree is not proof enough.
	detail := fmt.Sprint(n)
	for _, o := range s.operands() {
		flags := unix.AT_EMPTY_PATH
		if !o.follows {
			flags |= unix.AT_SYMLINK_NOFOLLOW
		}
		var st unix.Stat_t
		if unix.Fstatat(o.dir, a.expand(o.path.Data), &st, flags) == nil {
			detail += " [" + describe(&st) + "]"
			// Merely finding a file may touch the access time of directories and links.
			if c.act == setsTimes && st.Mode&unix.S_IFMT == unix.S_IFREG {
				detail += " atime=" + moment(st.Atim)
			}
		}
	}
	return result{Detail: detail}
}

// store puts an argument where it asks to be, and returns its register.
func (a *agent) store(i int, r role, v arg) uintptr {
	data := v.Data
	switch r {
	case aPath, aText, aAttrName:
		data = a.expand(data) + "\x00"
	case aAttrArgs:
		content := a.store(len(a.memory)-1, aAttrValue, arg{Data: data, Place: inPage})
		header := binary.NativeEndian.AppendUint64(nil, uint64(content))
		header = binary.NativeEndian.AppendUint32(header, uint32(len(data)))
		data = string(binary.NativeEndian.AppendUint32(header, uint32(v.N)))
		data += strings.Repeat("\x00", 16) // for sizes beyond today's struct
	default:
	}
	region, at := a.memory[i], 0
	switch v.Place {
	case inRegister:
		return uintptr(v.N)
	case atNull:
		return 0
	case unmapped:
		return 8
	case acrossPages:
		at = os.Getpagesize() - 1
	case atEdge:
		at = len(region) - len(data)
	case overEdge:
		at = len(region) - max(len(data)-1, 0)
	case inPage:
	}
	copy(region[at:], data)
	return uintptr(unsafe.Pointer(&region[0])) + uintptr(at)
}

func (a *agent) describeOpen(fd int) string {
	var st unix.Stat_t
	must(unix.Fstat(fd, &st))
	head := make([]byte, 32)
	n, err := unix.Pread(fd, head, 0)
	name, _, _ := strings.Cut(a.nameOf(fd), "#") // an O_TMPFILE is named by its inode
	if name == ownProc {
		return name // a new tree does not undo what was done to it
	}
	return fmt.Sprintf("%q F_GETFL=%#x F_GETFD=%d %s read=%q,%v", name,
		value(unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)), value(unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)),
		describe(&st), head[:max(n, 0)], err)
}

func (a *agent) nameOf(fd int) string {
	name := value(os.Readlink("/proc/self/fd/" + strconv.Itoa(fd)))
	if strings.HasPrefix(name, "/proc/"+strconv.Itoa(os.Getpid())+"/") {
		return ownProc
	}
	return a.abbreviate(name)
}

// ownProc stands for anything in the agent's own directory in /proc.
const ownProc = "/proc/$P"

func (a *agent) locateAll(s step) []place {
	var all []place
	for _, o := range s.operands() {
		path := a.expand(o.path.Data)
		if act := callNamed(s.Call).act; (act == removes || act == renames) && strings.Trim(path, "/") != "" {
			path = strings.TrimRight(path, "/") // for these, a slash does not follow a link
		}
		if o.path.Place == overEdge || o.path.Place == unmapped {
			all = append(all, place{})
		} else if s.number(aResolveFlags)&unix.RESOLVE_IN_ROOT != 0 {
			all = append(all, a.locateInRoot(o.dir, path, o.follows, 40))
		} else {
			all = append(all, a.locate(o.dir, path, o.follows, 40))
		}
	}
	return all
}

// locate has the kernel resolve a path, and changes nothing. It shares no code
// with the broker's resolver.
func (a *agent) locate(dir int, path string, follows bool, hops int) place {
	flags := unix.O_PATH
	if !follows {
		flags |= unix.O_NOFOLLOW
	}
	fd, err := unix.Openat(dir, path, flags, 0)
	if path == "" && dir == unix.AT_FDCWD {
		fd, err = unix.Open("/proc/thread-self/cwd", unix.O_PATH, 0)
	} else if path == "" {
		fd, err = unix.Dup(dir)
	}
	if err == nil {
		defer func() { must(unix.Close(fd)) }()
		return a.placeOf(fd)
	}
	if path == "" || hops == 0 || !errors.Is(err, unix.ENOENT) {
		return place{}
	}
	path = strings.TrimRight(path, "/")
	cut := strings.LastIndexByte(path, '/') + 1
	parent, err := unix.Openat(dir, path[:cut]+strings.Repeat(".", 1-min(cut, 1)), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return place{}
	}
	defer func() { must(unix.Close(parent)) }()
	target := make([]byte, unix.PathMax)
	if n, err := unix.Readlinkat(parent, path[cut:], target); err == nil && follows {
		return a.locate(parent, string(target[:n]), true, hops-1)
	}
	return place{Path: a.nameOf(parent) + "/" + path[cut:]}
}
