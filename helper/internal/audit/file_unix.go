//go:build linux || darwin

package audit

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// openAppend runs unconfined, on a path where an earlier command may have left
// anything. So it takes only a plain file that has no other name.
func openAppend(path string) (*os.File, error) {
	errNotPlain := errors.New("it is not a plain file")
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errNotPlain // merely opening a device or a FIFO has effects
	}
	file, err := openExactly(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	switch {
	case err != nil:
	case !info.Mode().IsRegular():
		err = errNotPlain
	case info.Sys().(*syscall.Stat_t).Nlink != 1:
		err = errors.New("it has a second name, by a hard link")
	case isStream(info):
		err = errors.New("it is one of the command's standard streams")
	default:
		return file, nil
	}
	_ = file.Close()
	return nil, err
}

func isStream(log os.FileInfo) bool {
	for _, stream := range []*os.File{os.Stdin, os.Stdout, os.Stderr} {
		if info, err := stream.Stat(); err == nil && os.SameFile(info, log) {
			return true
		}
	}
	return false
}

// openExactly follows no symlink, and waits for no FIFO.
func openExactly(path string, flags int) (*os.File, error) {
	var mode uint32
	if flags&os.O_CREATE != 0 {
		mode = 0o600
	}
	fd, err := openNoLinks(path, flags|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, mode)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}
