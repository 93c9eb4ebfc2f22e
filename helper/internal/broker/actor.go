//go:build linux && (amd64 || arm64)

package broker

import (
	"cmp"
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/caller"
	"github.com/sbx/sbx/helper/internal/proc"
	"github.com/sbx/sbx/landlock"
)

// actor makes system calls with no more privilege than the caller has: with its
// capabilities (capabilities(7)), and under the Landlock rulesets that it has put
// on itself. Both belong to a thread, not to the process.
type actor struct {
	caller *caller.Thread
	judge  *judge
	// capabilities are those that the command started with.
	capabilities *proc.Capabilities
	// lacks are those that this thread does without, as its last caller did.
	lacks uint32
}

// lockThread gives the goroutine a thread of its own, with the command's
// capabilities. The thread ends with the goroutine.
func (a *actor) lockThread() error {
	runtime.LockOSThread()
	return a.applyCapabilities()
}

func (a *actor) applyCapabilities() error {
	own := *a.capabilities
	own.Data[0].Effective &^= a.lacks
	if err := own.Apply(); err != nil {
		return fmt.Errorf("drop the broker's capabilities: %w", err)
	}
	return nil
}

// matchCaller does without the capabilities that the caller has given up for
// good. Those that it can take up again are needed to look into it.
func (a *actor) matchCaller() error {
	permitted := a.capabilities.Data[0].Permitted
	if permitted == 0 {
		return nil
	}
	var its [2]unix.CapUserData
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3, Pid: int32(a.caller.TID)}
	_ = unix.Capget(&header, &its[0]) // if it is gone, it has none
	if lacks := permitted &^ its[0].Permitted; lacks != a.lacks {
		a.lacks = lacks
		return a.applyCapabilities()
	}
	return nil
}

// do runs f under the rulesets that the caller has put on itself.
func (a *actor) do(f func() error) error {
	if len(a.judge.layer.rulesets) == 0 {
		return f()
	}
	return a.onOwnThread(f)
}

// onOwnThread is do on a thread that ends afterwards, so f may confine it further.
func (a *actor) onOwnThread(f func() error) error {
	var err error
	done := make(chan any)
	go func() {
		defer func() { done <- recover() }()
		err = a.lockThread()
		for _, ruleset := range a.judge.layer.rulesets {
			err = cmp.Or(err, landlock.Restrict(ruleset))
		}
		if err == nil {
			err = f()
		}
	}()
	if cause := <-done; cause != nil {
		panic(cause) // on the worker, which has the command ended
	}
	return err
}

// open is do for a function that returns a new descriptor, which it holds.
func (a *actor) open(f func() (int, error)) (fd int, err error) {
	err = a.do(func() (err error) {
		if fd, err = f(); err == nil {
			a.caller.Adopt(fd)
		}
		return err
	})
	return fd, err
}
