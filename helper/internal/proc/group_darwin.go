package proc

import "syscall"

// watchdog kills its own process group when its input ends.
const watchdog = `trap '' HUP INT QUIT TERM; read line; kill -KILL 0`

// NewGroup returns a process group for the command to join, in which its
// orphans can be found. The group's leader keeps the id from being reused, and
// kills the group when this process ends, by SIGKILL too.
//
// With a terminal it returns zero: there the command has to stay in this
// process's group, to be part of the shell's job.
func NewGroup() (int, error) {
	if tty, err := syscall.Open("/dev/tty", syscall.O_RDONLY|syscall.O_CLOEXEC|syscall.O_NONBLOCK, 0); err == nil {
		return 0, syscall.Close(tty)
	}
	var pipe [2]int
	syscall.ForkLock.RLock()
	err := syscall.Pipe(pipe[:])
	if err == nil {
		syscall.CloseOnExec(pipe[0])
		syscall.CloseOnExec(pipe[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return 0, err
	}
	defer syscall.Close(pipe[0]) // the other end stays open for as long as this process lives
	return syscall.ForkExec("/bin/sh", []string{"sh", "-c", watchdog}, &syscall.ProcAttr{
		Dir: "/", Files: []uintptr{uintptr(pipe[0])}, Sys: &syscall.SysProcAttr{Setpgid: true},
	})
}
