//go:build linux && (amd64 || arm64)

package broker

import (
	"encoding/binary"
	"errors"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/caller"
)

// restrictSelf keeps a program's own ruleset, to act under it from now on.
func (h *nestHandler) restrictSelf(number int) error {
	if number < 0 {
		return errContinue // it only sets flags for logging
	}
	ruleset, err := h.caller.DupFD(number)
	if err != nil {
		return err
	}
	if kind, _ := h.paths.pathOf(ruleset); kind != "anon_inode:[landlock-ruleset]" {
		return unix.EBADFD
	}
	// Each thread of a program may ask in turn.
	if !h.enforces(ruleset) {
		if ruleset, err = unix.FcntlInt(uintptr(ruleset), unix.F_DUPFD_CLOEXEC, 0); err != nil {
			return err
		}
		if err := h.mark(layer{rulesets: []int{ruleset}}); err != nil {
			return err
		}
	}
	return errContinue
}

// enforces reports whether the caller is known to be under this very ruleset.
func (h *nestHandler) enforces(ruleset int) bool {
	return slices.ContainsFunc(h.judge.layer.rulesets, func(own int) bool {
		return caller.SameFile(own, unix.Getpid(), ruleset) == nil
	})
}

// addRule keeps a program from widening a ruleset that the broker acts under.
// The kernel took a copy of it (landlock_restrict_self(2)), and the broker cannot.
func (h *nestHandler) addRule() error {
	if len(h.judge.layer.rulesets) == 0 {
		return errContinue
	}
	ruleset, err := h.caller.DupFD(h.caller.IntArg(0))
	if err != nil {
		return err
	}
	mayBeSame := func(own int) bool { return !errors.Is(caller.SameFile(own, unix.Getpid(), ruleset), caller.ErrDiffers) }
	if slices.ContainsFunc(h.judge.layer.rulesets, mayBeSame) {
		return unix.EPERM
	}
	const pathRuleSize, parentAt = 12, 8
	var rule [16]byte
	if h.caller.IntArg(1) != unix.LANDLOCK_RULE_PATH_BENEATH {
		err = h.caller.Read(h.caller.Args[2], rule[:])
	} else if err = h.caller.Read(h.caller.Args[2], rule[:pathRuleSize]); err == nil {
		var parent int
		parent, err = h.caller.DupFD(int(int32(binary.NativeEndian.Uint32(rule[parentAt:]))))
		binary.NativeEndian.PutUint32(rule[parentAt:], uint32(parent))
	}
	if err != nil {
		return err
	}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(ruleset), uintptr(h.caller.Args[1]),
		uintptr(unsafe.Pointer(&rule)), uintptr(h.caller.Args[3]), 0, 0)
	return asError(errno)
}
