//go:build linux && (amd64 || arm64)

package broker

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/pattern"
)

// What is copied of one program's arguments, for rules and the log.
const (
	maxArgs     = 4096
	maxArgBytes = 256 << 10
)

// exec cannot be done for the caller, so it is continued, and a thread that
// changes the arguments afterwards gets past the check. Command rules are a
// guard against accidents, and no guarantee.
func (h *processHandler) exec(s subject, argv uint64) error {
	f, err := h.paths.resolve(s)
	if err != nil || kind(&f.stat) != unix.S_IFREG || f.stat.Mode&0o111 == 0 {
		return errContinue // it will fail, as most steps of a PATH search do
	}
	if !f.nameless() {
		if err := h.judge.may(policy.Request{Op: policy.Read, Path: f.path}); err != nil {
			return err
		}
	}
	if !h.judge.layer.anyPolicy(WatchesPrograms) {
		return errContinue
	}
	args := h.arguments(argv)
	called, _ := h.caller.ReadPath(s.addr)
	// A link may be the name that the rule knows, or hide it.
	for _, name := range []string{called, f.path} {
		command := pattern.CommandText(name, args[min(1, len(args)):])
		if err := h.judge.may(policy.Request{Op: policy.Execute, Command: command}); err != nil {
			return err
		}
	}
	var dir string
	if cwd, err := h.caller.Pin(unix.AT_FDCWD); err == nil {
		dir, _ = h.paths.pathOf(cwd) // the log does without it
	}
	pid, _ := h.caller.PID()
	for _, s := range h.judge.layer.sandboxes {
		if WatchesPrograms(s.policy) && h.judge.reportsTo(s) {
			s.monitor.Started(pid, f.path, args, dir)
		}
	}
	return errContinue
}

// WatchesPrograms reports whether a policy judges or logs the programs that start.
func WatchesPrograms(r *policy.Resolved) bool {
	return len(r.Policy.DenyCommands) > 0 || r.Policy.Audit != ""
}

// arguments copies as much of an argv as the limits allow.
func (h *processHandler) arguments(addr uint64) (args []string) {
	for size := 0; ; addr += 8 {
		var pointer [8]byte
		if h.caller.Read(addr, pointer[:]) != nil || pointer == [8]byte{} {
			return args
		} else if len(args) == maxArgs || size >= maxArgBytes {
			return append(args, "...")
		}
		arg, err := h.caller.ReadString(binary.NativeEndian.Uint64(pointer[:]), unix.PathMax)
		if err == unix.ENAMETOOLONG {
			arg += "..."
		}
		args, size = append(args, arg), size+len(arg)
	}
}
