//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// enterWord starts this program again, as the parent of a suite.
	enterWord = "enter"
	nobody    = 65534
	patience  = 5 * time.Minute
)

// finished is what a run leaves.
type finished struct {
	workspace, output string
	ok                bool
}

// run runs the row after prefix, with a home and a workspace of its own in dir.
func (r row) run(dir string, prefix []string, isolated bool) (results, error) {
	home, workspace := dir+"/home", dir+"/w"
	for _, folder := range []string{home, workspace} {
		if err := os.MkdirAll(folder, 0o755); err != nil {
			return nil, err
		}
		if os.Getuid() == 0 {
			if err := os.Chown(folder, nobody, nobody); err != nil {
				return nil, err
			}
		}
	}
	cmd := sealed(isolated, slices.Concat(prefix, r.argv)...)
	// With the workspace for a temp directory, the suite's files go through the broker.
	cmd.Dir, cmd.Env = cmp.Or(r.dir, workspace), []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + workspace, "LANG=C.UTF-8"}
	log, err := os.Create(dir + "/output")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	timer := time.AfterFunc(patience, func() { _ = unix.Kill(-cmd.Process.Pid, unix.SIGKILL) })
	ok := cmd.Wait() == nil
	if !timer.Stop() {
		return nil, fmt.Errorf("%s did not end within %v", dir, patience)
	}
	output, err := os.ReadFile(log.Name())
	return r.read(finished{workspace, string(output), ok}), err
}

// sealed runs argv with no terminal and, if isolated, in a network namespace that has only loopback.
func sealed(isolated bool, argv ...string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", append([]string{enterWord, strconv.FormatBool(isolated)}, argv...)...)
	attr := &syscall.SysProcAttr{Setsid: true}
	if isolated {
		attr.Cloneflags = unix.CLONE_NEWNET
	}
	if uid, gid := os.Getuid(), os.Getgid(); isolated && uid != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		attr.AmbientCaps = []uintptr{unix.CAP_NET_ADMIN}
	}
	cmd.SysProcAttr = attr
	return cmd
}

// enter gives up its privileges and runs argv. It stays the session's leader,
// since a leader would adopt the first terminal that a test opens.
func enter(isolated bool, argv []string) (err error) {
	runtime.LockOSThread() // capabilities belong to a thread
	if isolated {
		err = errors.Join(raiseLoopback(), unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0))
	}
	if os.Getuid() == 0 {
		err = errors.Join(err, syscall.Setgroups(nil), syscall.Setgid(nobody), syscall.Setuid(nobody))
	}
	if err != nil {
		return err
	}
	// A background job inherits these as ignored, and the suites rely on them.
	signal.Notify(make(chan os.Signal, 1), unix.SIGINT, unix.SIGHUP)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

func raiseLoopback() error {
	lo, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	lo.SetUint16(unix.IFF_UP)
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, lo)
}
