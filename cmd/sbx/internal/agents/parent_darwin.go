package agents

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// directoryOf returns the current directory of a process, from struct proc_vnodepathinfo in <sys/proc_info.h>.
func directoryOf(pid int) (string, error) {
	const callPidInfo, flavorVnodePath, vnodeInfoSize, maxPath = 2, 9, 152, 1024
	var info [2 * (vnodeInfoSize + maxPath)]byte
	//nolint:staticcheck // package unix has no wrapper for proc_pidinfo
	_, _, errno := unix.Syscall6(unix.SYS_PROC_INFO, callPidInfo, uintptr(pid), flavorVnodePath, 0, uintptr(unsafe.Pointer(&info)), uintptr(len(info)))
	if errno != 0 {
		return "", errno
	}
	return unix.ByteSliceToString(info[vnodeInfoSize : vnodeInfoSize+maxPath]), nil
}
