package proc

import "golang.org/x/sys/unix"

// ActivityOf samples a process. Without libproc there is only the scheduler's decaying average.
func ActivityOf(pid int) Activity {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	return Activity{Busy: err == nil && info.Proc.P_pctcpu > 0}
}

// Describe names a process for a person. It returns "" for one that has exited.
func Describe(pid int) string {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return ""
	}
	return unix.ByteSliceToString(info.Proc.P_comm[:])
}
