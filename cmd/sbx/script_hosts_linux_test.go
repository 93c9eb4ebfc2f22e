//go:build amd64 || arm64

package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
	"unsafe"

	moby "github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/seccomp"
)

func init() {
	programs["in-docker"] = inDocker
	programs["ring"] = ring
	programs["bell"] = bell
	programs["own-server"] = ownServer
	probes["truncate-open"] = func(args []string) error {
		_, err := unix.Open(args[0], unix.O_RDONLY|unix.O_TRUNC, 0)
		return err
	}
	probes["udp-to-self"] = func([]string) error {
		conn, err := net.ListenPacket("udp", "127.0.0.1:0")
		if err == nil {
			_, err = conn.WriteTo([]byte("x"), conn.LocalAddr())
		}
		return err
	}
	probes["interfaces"] = func([]string) error {
		_, err := net.Interfaces()
		return err
	}
	probes["async-stdin"] = func([]string) error {
		_, err := unix.FcntlInt(0, unix.F_SETFL, unix.O_ASYNC|unix.O_RDWR)
		fmt.Println("fcntl:", err)
		fmt.Println("ioctl:", unix.IoctlSetPointerInt(0, seccomp.FIOASYNC, 1))
		return nil
	}
}

// dockerCapabilities are the ones that a container gets by default.
var dockerCapabilities = map[int]string{
	unix.CAP_CHOWN: "CHOWN", unix.CAP_DAC_OVERRIDE: "DAC_OVERRIDE", unix.CAP_FSETID: "FSETID", unix.CAP_FOWNER: "FOWNER",
	unix.CAP_MKNOD: "MKNOD", unix.CAP_NET_RAW: "NET_RAW", unix.CAP_SETGID: "SETGID", unix.CAP_SETUID: "SETUID",
	unix.CAP_SETFCAP: "SETFCAP", unix.CAP_SETPCAP: "SETPCAP", unix.CAP_NET_BIND_SERVICE: "NET_BIND_SERVICE",
	unix.CAP_SYS_CHROOT: "SYS_CHROOT", unix.CAP_KILL: "KILL", unix.CAP_AUDIT_WRITE: "AUDIT_WRITE",
}

// inDocker becomes a program under Docker's default seccomp profile and capabilities.
func inDocker(args []string) error {
	runtime.LockOSThread()
	capabilities := &specs.LinuxCapabilities{}
	for c := range 64 {
		if name, kept := dockerCapabilities[c]; kept {
			capabilities.Bounding = append(capabilities.Bounding, "CAP_"+name)
		} else {
			_ = unix.Prctl(unix.PR_CAPBSET_DROP, uintptr(c), 0, 0, 0) // only root has any
		}
	}
	profile, err := moby.GetDefaultProfile(&specs.Spec{Process: &specs.Process{Capabilities: capabilities}})
	if err != nil {
		return err
	}
	filter := compileProfile(profile)
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	path, err := exec.LookPath(args[0])
	if err = cmp.Or(err, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)); err != nil {
		return err
	}
	if err := outcome(unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program)))); err != nil {
		return err
	}
	return unix.Exec(path, args, os.Environ())
}

// compileProfile knows what that profile uses: at most one test a rule, of an int.
func compileProfile(profile *specs.LinuxSeccomp) (filter []unix.SockFilter) {
	const load, jump, ret = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_K, unix.BPF_RET | unix.BPF_K
	for _, rule := range profile.Syscalls {
		code := []unix.SockFilter{{Code: ret, K: unix.SECCOMP_RET_ALLOW}}
		if rule.Action != specs.ActAllow {
			code[0].K = unix.SECCOMP_RET_ERRNO | uint32(*rule.ErrnoRet)
		}
		if len(rule.Args) > 0 {
			arg := rule.Args[0]
			value := uint32(arg.Value)
			test, known := map[specs.LinuxSeccompOperator][]unix.SockFilter{
				specs.OpEqualTo:     {{Code: jump | unix.BPF_JEQ, K: value, Jf: 1}},
				specs.OpNotEqual:    {{Code: jump | unix.BPF_JEQ, K: value, Jt: 1}},
				specs.OpLessThan:    {{Code: jump | unix.BPF_JGE, K: value, Jt: 1}},
				specs.OpMaskedEqual: {{Code: unix.BPF_ALU | unix.BPF_AND, K: value}, {Code: jump | unix.BPF_JEQ, K: uint32(arg.ValueTwo), Jf: 1}},
			}[arg.Op]
			if !known || len(rule.Args) > 1 {
				panic(fmt.Sprint("cannot compile ", rule))
			}
			code = slices.Concat([]unix.SockFilter{{Code: load, K: 16 + 8*uint32(arg.Index)}}, test, code)
		}
		for nr := range int32(1024) {
			if slices.Contains(rule.Names, seccomp.Native().Name(nr)) {
				filter = append(filter, unix.SockFilter{Code: load}, unix.SockFilter{Code: jump | unix.BPF_JEQ, K: uint32(nr), Jf: uint8(len(code))})
				filter = append(filter, code...)
			}
		}
	}
	return append(filter, unix.SockFilter{Code: ret, K: unix.SECCOMP_RET_ERRNO | uint32(*profile.DefaultErrnoRet)})
}

// ownServer talks to a server of its own, given a network and an address.
func ownServer(args []string) error {
	l, err := net.Listen(args[0], args[1])
	if err != nil {
		return err
	}
	defer l.Close()
	client, err := net.Dial(args[0], l.Addr().String())
	if err != nil {
		return err
	}
	server, err := l.Accept()
	if err != nil {
		return err
	}
	_, err = client.Write([]byte("x"))
	if err == nil {
		_, err = server.Read(make([]byte, 1))
	}
	return err
}

// bell runs a program with its own id as the last argument, and then says
// whether SIGIO has come. It founds a process group, which the program shares.
func bell(args []string) error {
	rung := make(chan os.Signal, 64)
	signal.Notify(rung, unix.SIGIO)
	if err := unix.Setpgid(0, 0); err != nil {
		return err
	}
	cmd := exec.Command(args[0], append(args[1:], strconv.Itoa(os.Getpid()))...)
	var said strings.Builder
	cmd.Stdout, cmd.Stderr = io.MultiWriter(os.Stdout, &said), os.Stderr
	if err := cmd.Run(); err != nil {
		return err
	}
	wait := 100 * time.Millisecond
	if args[0] == "ring" && strings.Contains(said.String(), "<nil>") {
		wait = patience // no sandbox lies between them, so the signal is on its way
	}
	select {
	case <-rung:
		fmt.Println("rung")
	case <-time.After(wait):
		fmt.Println("silent")
	}
	return nil
}

// ring sends SIGIO to a bell in one way. It succeeds whatever comes of that.
func ring(args []string) error {
	signal.Notify(make(chan os.Signal, 1), unix.SIGIO)
	pid, err := strconv.Atoi(args[1])
	way, known := ways[args[0]]
	if err != nil || !known || pid <= 1 {
		return errors.New("want a way and a process id")
	}
	fmt.Println("tried:", way(pid))
	return nil
}

var ways = map[string]func(pid int) error{
	"kill":   func(pid int) error { return unix.Kill(pid, unix.SIGIO) },
	"group":  func(pid int) error { return unix.Kill(-pid, unix.SIGIO) },
	"zero":   func(int) error { return unix.Kill(0, unix.SIGIO) },
	"tgkill": func(pid int) error { return unix.Tgkill(pid, pid, unix.SIGIO) },
	"tkill": func(pid int) error {
		return outcome(unix.Syscall(unix.SYS_TKILL, uintptr(pid), uintptr(unix.SIGIO), 0))
	},
	"queue": func(pid int) error {
		return outcome(unix.Syscall(unix.SYS_RT_SIGQUEUEINFO, uintptr(pid), uintptr(unix.SIGIO), uintptr(unsafe.Pointer(&unix.Siginfo{Code: -1}))))
	},
	"thread-queue": func(pid int) error {
		return outcome(unix.Syscall6(unix.SYS_RT_TGSIGQUEUEINFO, uintptr(pid), uintptr(pid), uintptr(unix.SIGIO), uintptr(unsafe.Pointer(&unix.Siginfo{Code: -1})), 0, 0))
	},
	"pidfd": func(pid int) error {
		fd, err := unix.PidfdOpen(pid, 0)
		return cmp.Or(err, unix.PidfdSendSignal(fd, unix.SIGIO, nil, 0))
	},
	"proc-folder": func(pid int) error {
		fd, err := unix.Open(fmt.Sprint("/proc/", pid), unix.O_RDONLY|unix.O_DIRECTORY, 0)
		return cmp.Or(err, unix.PidfdSendSignal(fd, unix.SIGIO, nil, 0))
	},
	"owner": byOwner(func(fd, pid int) error {
		return outcome(unix.Syscall(unix.SYS_FCNTL, uintptr(fd), unix.F_SETOWN, uintptr(pid)))
	}),
	"owner-group": byOwner(func(fd, pid int) error {
		return outcome(unix.Syscall(unix.SYS_FCNTL, uintptr(fd), unix.F_SETOWN, uintptr(-pid)))
	}),
	"owner-ex": byOwner(func(fd, pid int) error {
		return outcome(unix.Syscall(unix.SYS_FCNTL, uintptr(fd), unix.F_SETOWN_EX, uintptr(unsafe.Pointer(&[2]int32{1, int32(pid)}))))
	}),
	"owner-ioctl": byOwner(func(fd, pid int) error { return unix.IoctlSetPointerInt(fd, unix.SIOCSPGRP, pid) }),
}

// byOwner has a socket send the signal, to the owner that set gives it.
func byOwner(set func(fd, pid int) error) func(int) error {
	return func(pid int) error {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		if err != nil {
			return err
		}
		owned := set(pair[0], pid)
		_, err = unix.FcntlInt(uintptr(pair[0]), unix.F_SETFL, unix.O_ASYNC)
		return cmp.Or(owned, err, unix.Send(pair[1], []byte("x"), 0))
	}
}
