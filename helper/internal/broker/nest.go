//go:build linux && (amd64 || arm64)

package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/netip"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/landlock"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/seccomp"
)

// A filter chain has one listener, so an sbx inside sbx hands its policy to this
// broker, which then asks both. Nothing that the guest says can widen the outer
// policy. This file is the outer side, and outer.go the guest's.

// What a guest asks for, as the second argument of prctl(seccomp.Knock).
const (
	askFeatures = iota + 1 // returns the Landlock ABI, and above it the filter's features
	askJoin                // takes a joining, and returns the channel for events
	askClaim               // ClaimClient, for two ports
	askLeave               // removes what the guest's command left
)

const (
	featureShift = 8
	maxJoining   = 4 << 20
)

// joining is what a guest hands over.
type joining struct {
	Policy    json.RawMessage
	Streams   []landlock.Stream
	ProxyPort uint16
	// Pass marks the guest's own child, which may enter the sandbox.
	Pass uint64
}

// event is a call of a Monitor's method. Its answer is a bool.
type event struct {
	Request  *policy.Request
	Decision policy.Decision
	PID      int
	// These are bytes, since JSON would mend a string that is not UTF-8.
	Texts, Argv [][]byte
	Path, Dir   []byte
}

// texts are the parts of a decision that may hold a path.
func (e *event) texts() []*string {
	texts := []*string{&e.Decision.Why, &e.Decision.Value}
	if rule := e.Decision.Rule; rule != nil {
		texts = append(texts, &rule.Path, &rule.Existing)
	}
	return texts
}

// guest is an inner sbx. It stands in for that one's Monitor.
type guest struct {
	pass    uint64
	from    *layer
	channel *os.File
	mu      sync.Mutex
	answers *json.Decoder
}

// gone reports a guest that has died. What it left running gets nothing more.
func (g *guest) gone() bool {
	if g == nil {
		return false
	}
	hungUp := true
	if raw, err := g.channel.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // it fails once the file is closed
			fds := []unix.PollFd{{Fd: int32(fd)}}
			_, _ = unix.Poll(fds, 0)
			hungUp = fds[0].Revents&unix.POLLHUP != 0
		})
	}
	return hungUp
}

func (g *guest) tell(e event) (answer bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return json.NewEncoder(g.channel).Encode(e) == nil && g.answers.Decode(&answer) == nil && answer
}

func (g *guest) Denied(_ context.Context, q policy.Request, d policy.Decision) bool {
	e := event{Request: &q, Decision: d, Path: []byte(q.Path)}
	for _, text := range e.texts() {
		e.Texts = append(e.Texts, []byte(*text))
	}
	return g.tell(e)
}

func (g *guest) Started(pid int, path string, argv []string, dir string) {
	e := event{PID: pid, Path: []byte(path), Dir: []byte(dir)}
	for _, word := range argv {
		e.Argv = append(e.Argv, []byte(word))
	}
	g.tell(e)
}

// guests are the inner sandboxes, by their pass.
type guests struct {
	mu     sync.Mutex
	byPass map[uint64]*sandbox
}

func (c *call) knock() (int, error) {
	switch a := &c.Args; a[1] {
	case askFeatures:
		return c.Floor.ABI | int(c.Features)<<featureShift, nil
	case askJoin:
		return c.join(a[2], a[3])
	case askClaim:
		at := func(port uint64) netip.AddrPort { return netip.AddrPortFrom(localhost(), uint16(port)) }
		if s := c.guests.find(a[2]); s != nil && uint64(s.proxyPort) == a[4] && c.ClaimClient(at(a[3]), at(a[4])) {
			return 0, nil
		}
	case askLeave:
		if s := c.guests.find(a[2]); s != nil {
			c.dismiss(s)
			return 0, nil
		}
	}
	return 0, unix.EINVAL
}

func localhost() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

func (gs *guests) find(pass uint64) *sandbox {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	return gs.byPass[pass]
}

func (gs *guests) all() []*sandbox {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	return slices.Collect(maps.Values(gs.byPass))
}

func (c *call) join(addr, size uint64) (int, error) {
	others := c.guests.all()
	for _, s := range others {
		if s.guest.gone() {
			c.dismiss(s)
		}
	}
	if size > maxJoining || len(others) >= maxLayers {
		return 0, unix.E2BIG
	}
	var j joining
	text := make([]byte, size)
	if err := c.read(addr, text); err != nil {
		return 0, err
	} else if json.Unmarshal(text, &j) != nil {
		return 0, unix.EINVAL
	}
	r, err := policy.Import(j.Policy)
	// The broker removes entries from this folder.
	if err != nil || r.SharedMemory != "" && r.SharedMemory != "/dev/shm" && r.SharedMemory != "/run/shm" || c.guests.find(j.Pass) != nil {
		return 0, unix.EINVAL
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	c.held = append(c.held, pair[1])
	g := &guest{pass: j.Pass, from: c.layer, channel: os.NewFile(uintptr(pair[0]), "guest")}
	g.answers = json.NewDecoder(io.LimitReader(g.channel, maxAnswers))
	c.guests.mu.Lock()
	if c.guests.byPass == nil {
		c.guests.byPass = map[uint64]*sandbox{}
	}
	c.guests.byPass[j.Pass] = &sandbox{policy: r, monitor: g, streams: j.Streams, proxyPort: j.ProxyPort, guest: g}
	c.guests.mu.Unlock()
	return c.give(pair[1], true)
}

// maxAnswers bounds the bytes that a guest can make the broker read.
const maxAnswers = 256 << 20

// enter is landlock_restrict_self for a guest's child, whose ruleset is that
// sandbox's floor: the broker adds to it as it does to its own.
func (c *call) enter(pass uint64) error {
	s := c.guests.find(pass)
	if s == nil || s.guest.from != c.layer {
		return unix.EINVAL
	}
	return cmp.Or(c.mark(layer{sandboxes: []*sandbox{s}}), errContinue)
}

func (b *Broker) dismiss(s *sandbox) {
	b.guests.mu.Lock()
	delete(b.guests.byPass, s.guest.pass)
	b.guests.mu.Unlock()
	_ = s.guest.channel.Close()
	defer b.exclude()()
	s.memory.removeAll()
	b.ipc.removeAll(s)
}

// hears reports whether a sandbox's monitor can be told of this call. A guest
// has judged and logged its first program itself.
func (c *call) hears(s *sandbox) bool {
	return s.guest == nil || c.Args[5] != s.guest.pass || seccomp.Native().Name(c.Nr) != "execve"
}
