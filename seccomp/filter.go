//go:build linux && (amd64 || arm64)

package seccomp

import (
	"math"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Arch is an architecture's numbering of the system calls.
type Arch struct {
	audit uint32
	names []string
}

// Native is the architecture that this program was built for.
func Native() *Arch {
	if runtime.GOARCH == "arm64" {
		return &arm64
	}
	return &amd64
}

// Name returns the name of a call, or "".
func (a *Arch) Name(nr int32) string {
	if nr < 0 || int(nr) >= len(a.names) {
		return ""
	}
	return a.names[nr]
}

// Len is the first number above every call that has a name.
func (a *Arch) Len() int { return len(a.names) }

// Feature switches rules of the table on.
type Feature uint16

const (
	// TrapWrites sends calls that change files to the broker.
	TrapWrites Feature = 1 << iota
	// TrapReads sends it every open.
	TrapReads
	// TrapMetadata sends it changes of mode, owner, times and attributes.
	TrapMetadata
	// TrapSignals sends it signals, for a kernel that cannot scope them.
	TrapSignals
	// TrapSends sends it whatever could address a datagram.
	TrapSends
	// TrapExec sends it the start of every program but the first.
	TrapExec
	// OpenNetwork lets IP sockets reach any address.
	OpenNetwork
	// NoIPSockets refuses IP sockets.
	NoIPSockets
	// GPU allows the ioctls of graphics drivers.
	GPU
	// NoBroker refuses what would go to the broker.
	NoBroker
	// Nested allows it, since the filter of an outer sbx sends it to that one's broker.
	Nested
	// NoPidfdGetfd is for a broker that cannot copy the command's descriptors.
	NoPidfdGetfd
	// OpenSockets, beside NoBroker, lets unix sockets reach anything.
	OpenSockets
	// OpenProcesses, beside NoBroker, lets calls name any process or IPC object.
	OpenProcesses
	// TrapOwners sends the broker what makes a file signal a process.
	TrapOwners
)

// NestPrctl is the prctl option by which an sbx inside sbx reaches the broker. As
// the third argument of landlock_restrict_self, it marks that one's floor.
const NestPrctl = 0x73627821

// Options is all that a filter depends on.
type Options struct {
	Features Feature
	// Block names further calls to refuse.
	Block []string
	// Token is a secret. The helper's child shows it as the sixth argument of
	// landlock_restrict_self and execve, which come before the broker can answer.
	Token uint64
	// Helper is the id of sbx's process. Those up to it are older, and so outside, unless ids have wrapped around.
	Helper uint32
}

// action is a filter's verdict.
type action uint32

const (
	allow  action = unix.SECCOMP_RET_ALLOW
	notify action = unix.SECCOMP_RET_USER_NOTIF
	kill   action = unix.SECCOMP_RET_KILL_PROCESS
	errno  action = unix.SECCOMP_RET_ERRNO

	succeed     = errno // with no effect
	refuse      = errno | action(unix.EPERM)
	unsupported = errno | action(unix.ENOSYS)
)

// test looks at one 32-bit half of an argument. The kernel cuts int arguments
// to their low half, so a test of all 64 bits could be dodged.
type test struct {
	arg  uint8
	high bool
	// mask is applied first; zero means all bits.
	mask uint32
	// values are what the result may be, or with not, what it may not be.
	values []uint32
	not    bool
	// atMost makes the one value an upper bound.
	atMost bool
}

// rule applies to each of its calls, if all of its tests hold, all features in
// on are set, and none in off. A call's first such rule decides.
type rule struct {
	calls   string
	on, off Feature
	when    []test
	do      action
	why     string
}

// rules returns the rules in force, in order.
func (o Options) rules() []rule {
	all := make([]rule, 0, 160)
	for _, name := range o.Block {
		if name == "umount" {
			name = "umount2"
		}
		// A caller's list would otherwise break the fallback that ENOSYS sets off.
		do := refuse
		if name == "clone3" || name == "openat2" {
			do = unsupported
		}
		if !strings.Contains(name, " ") {
			all = append(all, rule{calls: name, do: do, why: "the caller's seccomp profile blocks it"})
		}
	}
	all = append(all, rule{
		calls: "execve landlock_restrict_self", do: allow, why: "the helper starts the command",
		when: []test{{arg: 5, values: []uint32{uint32(o.Token)}}, {arg: 5, high: true, values: []uint32{uint32(o.Token >> 32)}}},
	})
	// To send on every kill would let a child's SIGCHLD interrupt the next one.
	olderProcesses := []rule{{
		calls: "kill", off: TrapSignals | NoBroker, do: notify, why: "Landlock would refuse it without a word",
		when: []test{{arg: 0, values: zero, not: true}, {arg: 0, values: []uint32{o.Helper}, atMost: true}, {arg: 1, values: zero, not: true}},
	}}
	for _, table := range [][]rule{olderProcesses, fileRules, ioctlRules, socketRules, processRules, refusedRules, harmlessRules} {
		for _, r := range table {
			if r.do == notify && o.Features&NoBroker != 0 {
				r.do = refuse
			} else if r.do == notify && o.Features&Nested != 0 {
				r.do = allow
			}
			all = append(all, r)
		}
	}
	return slices.DeleteFunc(all, func(r rule) bool { return o.Features&r.on != r.on || o.Features&r.off != 0 })
}

// Filter compiles the table for an architecture.
func (a *Arch) Filter(o Options) []unix.SockFilter {
	for _, c := range compiled {
		if c.audit == a.audit && c.features == o.Features && len(o.Block) == 0 {
			return c.with(o.Token, o.Helper)
		}
	}
	return a.compile(o.rules())
}

// precompiled is the filter of a usual run, which saves its start a third of a millisecond.
type precompiled struct {
	audit    uint32
	features Feature
	// program has standIn for the token.
	program []instruction
}

type instruction unix.SockFilter

// standIn has halves that no rule holds.
const (
	standIn       = 0x5a55_0002_5a55_0001
	helperStandIn = 0x5a55_0003
)

func (c precompiled) with(token uint64, helper uint32) []unix.SockFilter {
	program := make([]unix.SockFilter, len(c.program))
	for i, in := range c.program {
		switch in.K {
		case helperStandIn:
			in.K = helper
		case standIn & math.MaxUint32:
			in.K = uint32(token)
		case standIn >> 32:
			in.K = uint32(token >> 32)
		}
		program[i] = unix.SockFilter(in)
	}
	return program
}

// span is a run of call numbers that share their code.
type span struct {
	first uint32
	code  []unix.SockFilter
}

// compile makes a binary search over the call numbers. The kernel runs the
// filter for every number when it is installed, so its depth is start-up time.
func (a *Arch) compile(rules []rule) []unix.SockFilter {
	numbers := make(map[string]int, len(a.names))
	for nr, name := range a.names {
		numbers[name] = nr
	}
	code := make([][]unix.SockFilter, len(a.names)+1)
	decided := make([]bool, len(code))
	for _, r := range rules {
		own := slices.Clip(r.compile())
		for name := range strings.FieldsSeq(r.calls) {
			nr, ok := numbers[name]
			switch {
			case !ok || decided[nr]:
				continue
			case code[nr] == nil:
				code[nr] = own
			default:
				code[nr] = append(code[nr], own...)
			}
			decided[nr] = len(r.when) == 0
		}
	}
	// The last span takes every higher number, and with them x32's.
	var spans []span
	for nr := range code {
		if !decided[nr] {
			code[nr] = append(code[nr], ret(unsupported))
		}
		if nr == 0 || !slices.Equal(code[nr], code[nr-1]) {
			spans = append(spans, span{uint32(nr), code[nr]})
		}
	}
	program := make([]unix.SockFilter, 0, 1024)
	program = append(program, load(offsetArch), jump(unix.BPF_JEQ, a.audit, 1, 0), ret(kill), load(offsetNumber))
	return search(program, spans)
}

func search(program []unix.SockFilter, spans []span) []unix.SockFilter {
	if len(spans) == 1 {
		return append(program, spans[0].code...)
	}
	half, at := len(spans)/2, len(program)
	program = search(append(program, unix.SockFilter{}), spans[:half])
	if skip := len(program) - at - 1; skip <= 255 {
		program[at] = jump(unix.BPF_JGE, spans[half].first, skip, 0)
	} else {
		program[at] = jump(unix.BPF_JGE, spans[half].first, 0, 1)
		program = slices.Insert(program, at+1, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JA, K: uint32(skip)})
	}
	return search(program, spans[half:])
}

// compile gives code that returns the rule's action, or runs off its end.
func (r rule) compile() []unix.SockFilter {
	code := []unix.SockFilter{ret(r.do)}
	for _, t := range slices.Backward(r.when) {
		offset := offsetArgs + 8*uint32(t.arg)
		if t.high {
			offset += 4
		}
		head := []unix.SockFilter{load(offset)}
		if t.mask != 0 {
			head = append(head, unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: t.mask})
		}
		for i, value := range t.values {
			switch left := len(t.values) - 1 - i; {
			case t.atMost:
				head = append(head, jump(unix.BPF_JGT, value, len(code), 0))
			case t.not:
				head = append(head, jump(unix.BPF_JEQ, value, left+len(code), 0))
			case left > 0:
				head = append(head, jump(unix.BPF_JEQ, value, left, 0))
			default:
				head = append(head, jump(unix.BPF_JEQ, value, 0, len(code)))
			}
		}
		code = append(head, code...)
	}
	return code
}

// Offsets in struct seccomp_data.
const (
	offsetNumber = 0
	offsetArch   = 4
	offsetArgs   = 16
)

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func jump(condition uint16, value uint32, ifTrue, ifFalse int) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | condition | unix.BPF_K, K: value, Jt: uint8(ifTrue), Jf: uint8(ifFalse)}
}

func ret(a action) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: uint32(a)}
}
