// Package protocol is what a host program and the helper say to each other: the
// helper's arguments, the request that a waiting helper gets, and the outcome.
//
// The Go names have no compatibility promise. The arguments and the outcome's JSON do.
package protocol

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/wire"
)

// Subcommand is the first argument by which a program knows to act as the helper.
const Subcommand = "sandbox-exec"

// EndMarked, with a mark, follows Subcommand when a helper has been killed: its watchdog then ends the command's processes.
const EndMarked = "--end-marked"

// The helper's flags are VT Code's.
const (
	flagWorkspace = "--sandbox-policy-cwd"
	flagPolicy    = "--sandbox-policy"
	flagSeccomp   = "--seccomp-profile"
	flagLimits    = "--resource-limits"
)

// These are sbx's own.
const (
	// flagMorePolicy continues the text of flagPolicy, where that is too long for one argument.
	flagMorePolicy = "--sandbox-policy-more"
	flagOutcome    = "--outcome-fd" // see ReportTo
	flagAsk        = "--ask-fd"     // see AskThrough
	flagStandBy    = "--stand-by"   // see StandBy
)

// BusyboxVariable is set in the environment of a program that has started itself
// as the helper, by BusyboxEntry. The command does not get it.
const (
	BusyboxVariable = "SBX_BUSYBOX"
	BusyboxEntry    = BusyboxVariable + "=1"
)

// Called reports whether a program's arguments, without its name, ask for the helper.
func Called(args []string) bool {
	return len(args) > 0 && (args[0] == Subcommand || args[0] == flagWorkspace)
}

// Args returns the arguments with which the helper runs argv under p.
func Args(p policy.Policy, workspace string, argv []string) ([]string, error) {
	w, err := wire.Encode(p)
	if err = cmp.Or(err, wire.CheckSize("the policy", w.Policy)); err != nil {
		return nil, err
	}
	args, flag := []string{flagWorkspace, workspace}, flagPolicy
	for _, part := range wire.Split(w.Policy) {
		args, flag = append(args, flag, part), flagMorePolicy
	}
	return slices.Concat(args, []string{flagSeccomp, w.Seccomp, flagLimits, w.Limits, "--"}, argv), nil
}

// ReportTo changes the helper's arguments so that it prints nothing, and writes
// its Outcome as JSON to the descriptor fd, which the command does not inherit.
func ReportTo(fd int, args []string) []string { return withFlag(flagOutcome, strconv.Itoa(fd), args) }

// AskThrough changes the helper's arguments so that it puts its questions to
// whoever calls [approval.Manager.Serve] on the other end of the stream socket
// fd, and to nobody else. The command does not inherit the socket.
func AskThrough(fd int, args []string) []string { return withFlag(flagAsk, strconv.Itoa(fd), args) }

// StandBy changes the helper's arguments so that it waits for a Request on the
// socket of ReportTo. Meanwhile it warms up, with scratch as the scratch directory.
func StandBy(scratch string, args []string) []string {
	return withFlag(flagStandBy, cmp.Or(scratch, "-"), args)
}

func withFlag(flag, value string, args []string) []string {
	end := max(slices.Index(args, "--"), 0)
	return slices.Concat(args[:end], []string{flag, value}, args[end:])
}

// Invocation is what the helper's arguments say.
type Invocation struct {
	Policy    policy.Policy
	Workspace string
	Argv      []string
	// StandBy is the value given to the function StandBy, or "".
	StandBy string

	outcomeFD, askFD string
}

// Parse reads the helper's arguments. After an error, OutcomeChannel still works if its flag was read.
func Parse(args []string) (in Invocation, err error) {
	const usage = "usage: " + Subcommand + " " + flagWorkspace + " DIR " + flagPolicy + " JSON [" + flagSeccomp + " JSON] [" +
		flagLimits + " JSON] [" + flagOutcome + " N] -- PROG [ARG...]"
	var w wire.Wire
	if len(args) > 0 && args[0] == Subcommand {
		args = args[1:]
	}
	values := map[string]*string{
		flagWorkspace: &in.Workspace, flagPolicy: &w.Policy, flagSeccomp: &w.Seccomp, flagLimits: &w.Limits,
		flagOutcome: &in.outcomeFD, flagAsk: &in.askFD, flagStandBy: &in.StandBy,
	}
	for ; len(args) > 1 && args[0] != "--"; args = args[2:] {
		if args[0] == flagMorePolicy && w.Policy != "" {
			w.Policy += args[1]
			continue
		}
		value, ok := values[args[0]]
		if !ok || strings.TrimSpace(args[1]) == "" {
			return in, fmt.Errorf("%.40q is unknown, repeated or empty: %s", args[0], usage)
		}
		*value = args[1]
		delete(values, args[0])
	}
	if len(args) < 2 || in.Workspace == "" || w.Policy == "" {
		return in, errors.New(usage)
	}
	in.Argv = args[1:]
	in.Policy, err = w.Decode()
	return in, err
}

// OutcomeChannel returns the descriptor of ReportTo, or nil if there is none.
func (in Invocation) OutcomeChannel() (*os.File, error) { return inherited(flagOutcome, in.outcomeFD) }

// AskChannel returns the socket of AskThrough, or nil if there is none.
func (in Invocation) AskChannel() (*os.File, error) {
	socket, err := inherited(flagAsk, in.askFD)
	if err != nil {
		return nil, fmt.Errorf("%s %.40q: name an inherited socket above 2", flagAsk, in.askFD)
	}
	return socket, nil
}
