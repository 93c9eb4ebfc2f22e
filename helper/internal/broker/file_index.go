//go:build linux && (amd64 || arm64)

package broker

import (
	"cmp"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/gitindex"
)

// Under --allow-git an index can only be replaced by rename, as git does. What
// takes its place is a checked copy, which the command has no descriptor of.

const (
	maxIndex = 256 << 20 // about two million files
	// indexCopy is a name that is guarded as an index is.
	indexCopy = "sharedindex.sbx"
)

// replaceIndex stands in for a rename that has been judged.
func (h *fileHandler) replaceIndex(from, to *end, flags uint) error {
	fd, err := unix.Openat(from.dir, from.name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	source := os.NewFile(uintptr(fd), from.path)
	defer source.Close()
	// A FIFO could keep the read waiting, and with it every other change of a name.
	if st, err := fstat(fd); err != nil || kind(&st) != unix.S_IFREG || st.Size > maxIndex {
		return h.judge.refuseIndex(to.path)
	}
	data, err := io.ReadAll(io.LimitReader(source, maxIndex)) // it may still grow
	if err != nil || !gitindex.Safe(data, h.judge.indexHash(to.path)) {
		return h.judge.refuseIndex(to.path)
	}
	_ = unix.Unlinkat(to.dir, indexCopy, 0) // a killed run may have left it
	if fd, err = unix.Openat(to.dir, indexCopy, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600); err != nil {
		return err
	}
	checked := os.NewFile(uintptr(fd), indexCopy)
	defer checked.Close()
	_, err = checked.Write(data)
	// Git compares the index's time with its files'.
	times := []unix.Timespec{from.stat.Atim, from.stat.Mtim}
	err = cmp.Or(err, unix.Fchmod(fd, from.stat.Mode&0o777), unix.UtimesNanoAt(fd, "", times, unix.AT_EMPTY_PATH))
	if err == nil {
		err = unix.Renameat2(to.dir, indexCopy, to.dir, to.name, flags)
	}
	if err != nil {
		_ = unix.Unlinkat(to.dir, indexCopy, 0)
		return err
	}
	return unix.Unlinkat(from.dir, from.name, 0)
}
