package helper

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/sbx/sbx/policy"
)

// Subcommand is the first argument by which a program knows to act as the helper.
const Subcommand = "sandbox-exec"

// The helper's flags are VT Code's.
const (
	flagWorkspace = "--sandbox-policy-cwd"
	flagPolicy    = "--sandbox-policy"
	flagSeccomp   = "--seccomp-profile"
	flagLimits    = "--resource-limits"
)

// flagOutcome is sbx's own: see ReportTo.
const flagOutcome = "--outcome-fd"

// flagAsk is sbx's own too: see AskThrough.
const flagAsk = "--ask-fd"

// Called reports whether a program's arguments, without its name, ask for the helper.
func Called(args []string) bool {
	return len(args) > 0 && (args[0] == Subcommand || args[0] == flagWorkspace)
}

// Args returns the arguments with which the helper runs argv under p.
func Args(p policy.Policy, workspace string, argv []string) ([]string, error) {
	wire, err := p.Encode()
	return slices.Concat([]string{flagWorkspace, workspace, flagPolicy, wire.Policy, flagSeccomp, wire.Seccomp, flagLimits, wire.Limits, "--"}, argv), err
}

// ReportTo changes the helper's arguments so that it prints nothing, and writes
// its Outcome as JSON to the descriptor fd, which the command does not inherit.
func ReportTo(fd int, args []string) []string { return withDescriptor(flagOutcome, fd, args) }

// AskThrough changes the helper's arguments so that it puts its questions to
// whoever calls [approval.Manager.Serve] on the other end of the stream socket
// fd, and to nobody else. The command does not inherit the socket.
func AskThrough(fd int, args []string) []string { return withDescriptor(flagAsk, fd, args) }

func withDescriptor(flag string, fd int, args []string) []string {
	end := max(slices.Index(args, "--"), 0)
	return slices.Concat(args[:end], []string{flag, strconv.Itoa(fd)}, args[end:])
}

func parseArgs(args []string) (j job, err error) {
	const usage = "usage: " + Subcommand + " " + flagWorkspace + " DIR " + flagPolicy + " JSON [" + flagSeccomp + " JSON] [" + flagLimits + " JSON] [" + flagOutcome + " N] -- PROG [ARG...]"
	var wire policy.Wire
	if len(args) > 0 && args[0] == Subcommand {
		args = args[1:]
	}
	values := map[string]*string{flagWorkspace: &j.workspace, flagPolicy: &wire.Policy, flagSeccomp: &wire.Seccomp, flagLimits: &wire.Limits, flagOutcome: &j.outcomeFD, flagAsk: &j.askFD, flagStandBy: &j.standing}
	for ; len(args) > 1 && args[0] != "--"; args = args[2:] {
		value, ok := values[args[0]]
		if !ok || strings.TrimSpace(args[1]) == "" {
			return j, fmt.Errorf("%.40q is unknown, repeated or empty: %s", args[0], usage)
		}
		*value = args[1]
		delete(values, args[0])
	}
	if len(args) < 2 || j.workspace == "" || wire.Policy == "" {
		return j, errors.New(usage)
	}
	j.argv = args[1:]
	if j.workspace, err = Absolute(j.workspace); err == nil {
		j.policy, err = wire.Decode()
	}
	return j, err
}

// Absolute takes a path from the current folder. Unlike filepath.Abs it neither
// trusts $PWD nor cleans away a ".." that follows a symlink.
func Absolute(path string) (string, error) {
	if filepath.IsAbs(path) {
		return path, nil
	}
	dir, err := syscall.Getwd()
	if err != nil {
		return "", fmt.Errorf("find the current folder: %w: change to one that exists", err)
	}
	if path == "" || path == "." {
		return dir, nil
	}
	return dir + string(filepath.Separator) + path, nil
}
