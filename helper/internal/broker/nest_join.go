//go:build linux && (amd64 || arm64)

package broker

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io"
	"maps"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/landlock"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/wire"
)

// A filter chain has one listener, so an sbx inside sbx hands its policy to this
// broker, which then asks both. Nothing that the inner sbx says can widen the outer
// policy. This file is the outer side, and nest_outer.go the inner one.
//
// The broker sees only what the outermost filter sends on. Under an outer --net that
// leaves out datagrams, so an inner --allow-localhost opens TCP but not UDP, whose
// sends fail with EPIPE.

// What an inner sbx asks for, as the second argument of prctl(seccomp.NestPrctl).
const (
	askFeatures = iota + 1 // returns the Landlock ABI, and above it the filter's features
	askJoin                // takes a joining, and returns the channel for events
	askClaim               // ClaimClient, for two ports
	askLeave               // removes what its command left
)

const (
	featureShift = 8
	maxJoining   = 4 << 20
)

// joining is what an inner sbx hands over.
type joining struct {
	Policy    jsontext.Value
	Streams   []landlock.Stream
	ProxyPort uint16
	// Token marks the inner sbx's own child, which may enter the sandbox.
	Token uint64
}

// event is a call of a Monitor's method. Its answer is a bool.
type event struct {
	Request   *policy.Request
	Decision  policy.Decision
	PID       int
	Argv      []string
	Path, Dir string
}

// inner is an inner sbx. It stands in for that one's Monitor.
type inner struct {
	token   uint64
	from    *layer
	channel *os.File
	// process is a pidfd of the inner helper.
	process *os.File
	mu      sync.Mutex
	answers *jsontext.Decoder
}

// gone reports an inner sbx that has died. What it left running gets nothing more.
// The channel cannot tell: the inner watchdog holds it open for a while longer.
func (in *inner) gone() bool {
	if in == nil {
		return false
	}
	exited := true
	if raw, err := in.process.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // it fails once the file is closed
			// A pidfd is readable once its process has exited: see pidfd_open(2).
			fds := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
			_, _ = unix.Poll(fds, 0)
			exited = fds[0].Revents != 0
		})
	}
	return exited
}

func (in *inner) tell(e event) (answer bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return json.MarshalWrite(in.channel, e, wire.Raw()) == nil && json.UnmarshalDecode(in.answers, &answer) == nil && answer
}

func (in *inner) Denied(_ context.Context, q policy.Request, d policy.Decision) bool {
	return in.tell(event{Request: &q, Decision: d})
}

func (in *inner) Started(pid int, path string, argv []string, dir string) {
	in.tell(event{PID: pid, Path: path, Argv: argv, Dir: dir})
}

// inners are the inner sandboxes, by their token.
type inners struct {
	mu      sync.Mutex
	byToken map[uint64]*sandbox
}

func (h *nestHandler) prctl() (int, error) {
	switch a := &h.caller.Args; a[1] {
	case askFeatures:
		return h.abi | int(h.features)<<featureShift, nil
	case askJoin:
		return h.join(a[2], a[3])
	case askClaim:
		at := func(port uint64) netip.AddrPort { return netip.AddrPortFrom(localhost(), uint16(port)) }
		s := h.inners.find(a[2])
		if s != nil && uint64(s.proxyPort) == a[4] && h.claimClient(at(a[3]), at(a[4])) {
			return 0, nil
		}
	case askLeave:
		if s := h.inners.find(a[2]); s != nil {
			h.dismiss(s)
			return 0, nil
		}
	}
	return 0, unix.EINVAL
}

func localhost() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

func (is *inners) find(token uint64) *sandbox {
	is.mu.Lock()
	defer is.mu.Unlock()
	return is.byToken[token]
}

func (is *inners) all() []*sandbox {
	is.mu.Lock()
	defer is.mu.Unlock()
	return slices.Collect(maps.Values(is.byToken))
}

func (h *nestHandler) join(addr, size uint64) (int, error) {
	others := h.inners.all()
	for _, s := range others {
		if s.inner.gone() {
			h.dismiss(s)
		}
	}
	if size > maxJoining || len(others) >= maxLayers {
		return 0, unix.E2BIG
	}
	var j joining
	text := make([]byte, size)
	if err := h.caller.Read(addr, text); err != nil {
		return 0, err
	} else if json.Unmarshal(text, &j) != nil {
		return 0, unix.EINVAL
	}
	r, err := wire.Import(j.Policy)
	if err != nil || !slices.Contains(sharedMemoryDirs, r.SharedMemory) || h.inners.find(j.Token) != nil {
		return 0, unix.EINVAL
	}
	pid, _ := h.caller.PID() // pidfd_open refuses 0
	pidfd, err := h.caller.Hold(unix.PidfdOpen(pid, 0))
	if err = cmp.Or(err, h.caller.StillWaiting()); err != nil { // or the id may be another's by now
		return 0, err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	h.caller.Adopt(pair[1])
	h.caller.Disown(pidfd)
	in := &inner{
		token: j.Token, from: h.judge.layer,
		channel: os.NewFile(uintptr(pair[0]), "inner"), process: os.NewFile(uintptr(pidfd), "inner helper"),
	}
	in.answers = jsontext.NewDecoder(io.LimitReader(in.channel, maxAnswers))
	entries := in.from.innermost().entries.Inner(r)
	h.inners.mu.Lock()
	if h.inners.byToken == nil {
		h.inners.byToken = map[uint64]*sandbox{}
	}
	h.inners.byToken[j.Token] = &sandbox{policy: r, monitor: in, streams: j.Streams, proxyPort: j.ProxyPort, births: births{start: time.Now()}, entries: entries, inner: in}
	h.inners.mu.Unlock()
	return h.caller.AddFD(pair[1], true)
}

// sharedMemoryDirs are all that an inner sbx may name as its own, since the broker
// removes entries from that directory.
var sharedMemoryDirs = []string{"", "/dev/shm", "/run/shm"}

// maxAnswers bounds the bytes that an inner sbx can make the broker read.
const maxAnswers = 256 << 20

// enter is landlock_restrict_self for an inner sbx's child, whose ruleset is that
// sandbox's floor: the broker adds to it as it does to its own.
func (h *nestHandler) enter(token uint64) error {
	s := h.inners.find(token)
	if s == nil || s.inner.from != h.judge.layer {
		return unix.EINVAL
	}
	return cmp.Or(h.mark(layer{sandboxes: []*sandbox{s}}), errContinue)
}

// dismiss forgets an inner sandbox, and removes what its command left.
func (b *Broker) dismiss(s *sandbox) {
	b.inners.mu.Lock()
	delete(b.inners.byToken, s.inner.token)
	b.inners.mu.Unlock()
	_, _ = s.inner.channel.Close(), s.inner.process.Close()
	defer b.pathMu.lock()()
	s.closeEntries()
	b.ipc.removeAll(s)
}
