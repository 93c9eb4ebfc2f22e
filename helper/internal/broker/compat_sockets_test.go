//go:build linux && (amd64 || arm64)

package broker

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func keeping(t *testing.T) rig {
	r := anyCall(t)
	r.broker.config.Kernel.NoPidfdGetfd = true
	r.adopt()
	return r
}

// keepOne returns a socket that the broker keeps, and a report of whether every copy of it is closed.
func (r rig) keepOne() (file *os.File, closed func() bool) {
	pair := value(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0))
	file = os.NewFile(uintptr(pair[0]), "kept")
	r.t.Cleanup(func() { _, _ = file.Close(), unix.Close(pair[1]) })
	r.sockets.keepCopy(pair[0], pair[0])
	return file, func() bool { return errOf(unix.Read(pair[1], make([]byte, 1))) == nil }
}

func TestSocketIsKeptOnlyWhereItCannotBeBorrowed(t *testing.T) {
	file, closed := anyCall(t).keepOne()
	check(t, file.Close())
	eventually(t, "it is closed", closed)
}

func TestKeptSocketIsTheCallersOwn(t *testing.T) {
	r := keeping(t)
	file, _ := r.keepOne()
	r.keepOne()
	own, copied := value(fstat(int(file.Fd()))), value(fstat(value(r.sockets.dupCopy(int(file.Fd())))))
	want(t, "the copy", identify(&copied), identify(&own))
	for number, err := range map[int]error{unix.AT_FDCWD: unix.EBADF, noProcess: unix.EBADF, r.caller.Proc.Dir: unix.ENOTSOCK, newSocket(t, unix.SOCK_STREAM): unix.EISCONN} {
		want(t, "borrow", errOf(r.sockets.dupCopy(number)), err)
	}
}

func TestSocketIsLetGoOnceItConnects(t *testing.T) {
	for _, each := range []struct {
		kind   int
		result error
		kept   bool
	}{
		{unix.SOCK_STREAM, nil, false}, {unix.SOCK_STREAM, unix.EINPROGRESS, false},
		{unix.SOCK_STREAM, unix.ECONNREFUSED, true}, {unix.SOCK_DGRAM, nil, true},
	} {
		r := keeping(t)
		file, closed := r.keepOne()
		want(t, "the result", r.sockets.settle(socket{fd: int(file.Fd()), kind: each.kind}, each.result), each.result)
		want(t, "kept", errOf(r.sockets.dupCopy(int(file.Fd()))) != unix.EISCONN, each.kept)
		if check(t, file.Close()); !each.kept {
			eventually(t, "it is closed", closed)
		}
	}
}

func TestSocketIsKeptWhileAnyProcessHasIt(t *testing.T) {
	r := keeping(t)
	_, stayingClosed := r.keepOne()
	passed, passedClosed := r.keepOne()
	dropped, droppedClosed := r.keepOne()
	heir := child(t, 0, passed)
	// Another socket takes the number of the one that is dropped.
	check(t, passed.Close(), unix.Dup3(newSocket(t, unix.SOCK_STREAM), int(dropped.Fd()), unix.O_CLOEXEC))
	r.sockets.freeCopies()
	eventually(t, "the dropped one is closed", droppedClosed)
	want(t, "kept", len(r.sockets.copies.byInode), 2)
	_, _ = heir.Process.Kill(), heir.Wait()
	want(t, "closed too early", stayingClosed() || passedClosed(), false)
	r.sockets.freeCopies()
	eventually(t, "the passed one is closed", passedClosed)
}

func TestClosedSocketsDoNotPileUp(t *testing.T) {
	r := keeping(t)
	for range pruneAt + 1 {
		fd := value(unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
		r.sockets.keepCopy(fd, fd)
		check(t, unix.Close(fd))
	}
	want(t, "kept", len(r.sockets.copies.byInode), 1)
	r.sockets.freeCopies()
}
