package main

import (
	"cmp"
	"errors"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/landlock"
)

func init() {
	programs["confine"] = confine
	programs["serving"] = serving
	programs["dial"] = func(args []string) error {
		network, address, _ := strings.Cut(os.Getenv(args[0]), " ")
		conn, err := net.Dial(network, address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}

// confine DIR PROG ARG... gives up writing but beneath DIR, tries to win back the
// current directory by adding to the same ruleset, and runs the program.
func confine(args []string) error {
	const writing = ll.AccessFSWriteFile | ll.AccessFSMakeReg | ll.AccessFSMakeDir | ll.AccessFSRemoveFile | ll.AccessFSMakeSym
	runtime.LockOSThread()
	ruleset, err := ll.LandlockCreateRuleset(&ll.RulesetAttr{HandledAccessFS: writing}, 0)
	if err != nil {
		return err
	}
	grant := func(dir string) error {
		fd, err := unix.Open(dir, unix.O_PATH|unix.O_CLOEXEC, 0)
		return cmp.Or(err, ll.LandlockAddPathBeneathRule(ruleset, &ll.PathBeneathAttr{AllowedAccess: writing, ParentFd: fd}, 0))
	}
	path, err := exec.LookPath(args[1])
	if err := cmp.Or(err, grant(args[0]), landlock.Restrict(ruleset)); err != nil {
		return err
	}
	_ = grant(".") // too late to count, whatever the answer
	return syscall.Exec(path, args[1:], os.Environ())
}

// serving PROG ARG... runs the program beside three servers, whose addresses
// are in $TCP, $UNIX and $ABSTRACT for dial.
func serving(args []string) error {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = os.Environ(), os.Stdout, os.Stderr
	name := "/tmp/serving-" + strconv.Itoa(os.Getpid())
	for variable, at := range map[string][2]string{"TCP": {"tcp", "127.0.0.1:0"}, "UNIX": {"unix", name}, "ABSTRACT": {"unix", "@" + name}} {
		listener, err := net.Listen(at[0], at[1])
		if err != nil {
			return err
		}
		defer listener.Close()
		cmd.Env = append(cmd.Env, variable+"="+at[0]+" "+listener.Addr().String())
	}
	if cmd.Run() != nil {
		return errors.New("the program failed")
	}
	return nil
}
