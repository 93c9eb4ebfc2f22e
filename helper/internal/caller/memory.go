//go:build linux && (amd64 || arm64)

package caller

import (
	"bytes"
	"unsafe"

	"golang.org/x/sys/unix"
)

// IntArg is an argument that the kernel reads as a C int.
func (t *Thread) IntArg(i int) int { return int(int32(t.Args[i])) }

// transfer is process_vm_readv(2) or process_vm_writev(2), for all of data.
func (t *Thread) transfer(trap uintptr, addr uint64, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	local := unix.Iovec{Base: &data[0], Len: uint64(len(data))}
	remote := unix.RemoteIovec{Base: uintptr(addr), Len: len(data)}
	// x/sys would put both, and data, on the heap.
	n, _, errno := unix.Syscall6(trap, uintptr(t.TID),
		uintptr(unsafe.Pointer(&local)), 1, uintptr(unsafe.Pointer(&remote)), 1, 0)
	if errno != 0 {
		return errno
	} else if int(n) < len(data) {
		return unix.EFAULT
	}
	return nil
}

// Read copies from the caller's memory.
func (t *Thread) Read(addr uint64, into []byte) error {
	return t.transfer(unix.SYS_PROCESS_VM_READV, addr, into)
}

// Write copies to the caller's memory, unless the caller has stopped waiting.
func (t *Thread) Write(addr uint64, data []byte) error {
	if t.StillWaiting() != nil {
		return t.Transcript.postponeWrite(addr, data)
	}
	return t.transfer(unix.SYS_PROCESS_VM_WRITEV, addr, data)
}

// BytesOf shows a struct of the kernel's as memory.
func BytesOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }

// ReadString copies a C string of less than limit bytes, a page at a time, since
// the next one may not be mapped. A longer one gives its first limit bytes and
// ENAMETOOLONG. The limit may be PathMax at most.
func (t *Thread) ReadString(addr uint64, limit int) (string, error) {
	const page, usual = 4096, 256
	for n := 0; n < limit; {
		chunk := t.buf[n:min(limit, n+page-int((addr+uint64(n))%page))]
		if n == 0 {
			chunk = chunk[:min(len(chunk), usual)]
		}
		if err := t.Read(addr+uint64(n), chunk); err != nil {
			return "", err
		}
		if end := bytes.IndexByte(chunk, 0); end >= 0 {
			text := string(t.buf[:n+end])
			t.Transcript.noteString(addr, text)
			return text, nil
		}
		n += len(chunk)
	}
	return string(t.buf[:limit]), unix.ENAMETOOLONG
}

// ReadPath copies a path, which may not be empty.
func (t *Thread) ReadPath(addr uint64) (string, error) {
	path, err := t.ReadString(addr, unix.PathMax)
	if err != nil {
		return "", err
	} else if path == "" {
		return "", unix.ENOENT
	}
	return path, nil
}
