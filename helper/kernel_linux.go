//go:build amd64 || arm64

package helper

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/broker"
	"github.com/sbx/sbx/landlock"
	"github.com/sbx/sbx/seccomp"
)

// kernel is what this machine offers. It is asked, since distributions backport.
type kernel struct {
	broker.Kernel
	abi int
	// outer is set inside another sbx, whose broker then serves this run.
	outer *broker.Outer
	// noBroker says why no broker could read the command's calls.
	noBroker error
}

func probeKernel() (k kernel, err error) {
	if k.outer = broker.FindOuter(); k.outer != nil {
		k.abi, k.NoPidfdGetfd = k.outer.ABI, k.outer.Features&seccomp.NoPidfdGetfd != 0
		return k, nil
	}
	if k.abi, err = landlock.ABI(); err != nil {
		return k, err
	}
	// With known flags the kernel goes on to the filter, and finds no address.
	flags := uintptr(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	_, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, 0)
	k.NoWaitKillable = errno == unix.EINVAL
	k.MayLoseReply = k.abi < landlock.ABIReliableReplies
	_, err = unix.PidfdGetfd(-1, 0, 0)
	k.NoPidfdGetfd = err != unix.EBADF
	if fd, err := unix.PidfdOpen(unix.Getpid(), unix.PIDFD_THREAD); err == nil {
		k.ThreadPidfds = true
		_ = unix.Close(fd)
	}
	if _, err := unix.ProcessVMReadv(0, nil, nil, 0); err != nil {
		k.noBroker = errors.New("process_vm_readv is refused here, so sbx cannot read the command's calls")
	}
	k.WakesInPlace = true // asking for it is harmless where it is missing
	if fd, err := unix.Open("/proc/sys/kernel/yama/ptrace_scope", unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
		var scope [1]byte
		if _, _ = unix.Read(fd, scope[:]); scope[0] > '1' {
			k.noBroker = errors.New("kernel.yama.ptrace_scope is above 1, so sbx cannot read the command's calls")
		}
		_ = unix.Close(fd)
	}
	return capKernel(k), nil
}
