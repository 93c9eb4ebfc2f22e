//go:build linux && (amd64 || arm64)

package broker

import (
	"context"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/caller"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/seccomp"
)

// The calls in this file come to the broker only so that the user can be told.
// Nothing here allows anything.

// refusedCalls are those that the filter sends on to be refused.
const refusedCalls = "unshare setns mount umount2 pivot_root chroot open_tree open_tree_attr move_mount fsopen fsconfig fsmount fspick " +
	"mount_setattr open_by_handle_at fanotify_init fanotify_mark keyctl add_key request_key mq_open mq_unlink bpf perf_event_open " +
	"syslog lookup_dcookie userfaultfd init_module finit_module delete_module kexec_load kexec_file_load reboot swapon swapoff " +
	"acct quotactl quotactl_fd settimeofday clock_settime sethostname setdomainname vhangup iopl ioperm lsm_set_self_attr " +
	"process_mrelease"

// refuse answers a kind of call that no policy allows.
func (h *processHandler) refuse() error {
	return h.refusal(policy.Request{Op: policy.SystemCall, Command: seccomp.Native().Name(h.caller.Nr)})
}

// refusal is EPERM, with a report. It stays a refusal whatever a monitor answers.
func (h *processHandler) refusal(q policy.Request) error {
	h.judge.tell(q, h.judge.decide(q))
	return unix.EPERM
}

// tell reports to the monitor of each sandbox that the caller is in.
func (j *judge) tell(q policy.Request, d policy.Decision) {
	for _, s := range j.layer.sandboxes {
		s.monitor.Denied(context.Background(), q, d)
	}
}

const (
	// maxErrorText is how much is read of one write, and errorContext how much is
	// kept of those before it: error(3) writes a message in four pieces.
	maxErrorText = 4096
	errorContext = 512
	// maxComplaints ends the reading, for a command that is refused at every step.
	maxComplaints = 2000
)

// errorStream is the end of what was last written to descriptor 2.
type errorStream struct {
	mu         sync.Mutex
	tails      [8]errorTail // by thread, so that the jobs of a build do not mix
	complaints int
}

type errorTail struct {
	tid  uint32
	text string
}

// add returns the message that piece belongs to, if piece tells of a refusal.
func (s *errorStream) add(tid uint32, piece string) (message string) {
	refused := tellsOfRefusal(piece)
	s.mu.Lock()
	defer s.mu.Unlock()
	tail := &s.tails[int(tid)%len(s.tails)]
	if tail.tid != tid {
		*tail = errorTail{tid: tid}
	}
	text := tail.text + piece
	tail.text = text[max(len(text)-errorContext, 0):]
	if !refused || s.complaints == maxComplaints {
		return ""
	}
	s.complaints++
	return text
}

// writeError reads along as the caller writes to descriptor 2. The kernel judges the write.
func (h *processHandler) writeError(vectors ...vector) error {
	var text []byte
	for _, v := range vectors {
		at := len(text)
		text = append(text, make([]byte, min(v.size, uint64(maxErrorText-at)))...)
		if h.caller.Read(v.base, text[at:]) != nil {
			return errContinue
		}
	}
	if message := h.stderr.add(h.caller.TID, string(text)); message != "" {
		dir, _ := os.Readlink("/proc/" + strconv.Itoa(int(h.caller.TID)) + "/cwd") // only relative paths need it
		if h.caller.StillWaiting() == nil {
			h.judge.tell(policy.Request{Op: policy.Complain, Path: dir, Command: message}, policy.Decision{})
		}
	}
	return errContinue
}

func (h *processHandler) writeErrorVectors(addr, count uint64) error {
	var vectors [8]vector
	count = min(count, uint64(len(vectors)))
	if h.caller.Read(addr, caller.BytesOf(&vectors)[:count*unix.SizeofIovec]) != nil {
		return errContinue
	}
	return h.writeError(vectors[:count]...)
}
