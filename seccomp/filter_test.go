//go:build linux && (amd64 || arm64)

package seccomp

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

const everyFeature = TrapWrites | TrapReads | TrapMetadata | TrapSignals | TrapOwners | TrapSends | TrapExec | OpenNetwork | NoIPSockets | GPU | NoBroker | Nested | NoPidfdGetfd

// machine is a finished filter in an interpreter.
type machine struct {
	t        *testing.T
	arch     *Arch
	audit    uint32
	features Feature
	vm       *bpf.VM
}

// eachArch gives body a way to compile for each architecture. The few open
// flags whose values differ between the two are this CPU's in both.
func eachArch(t *testing.T, body func(t *testing.T, compile func(Options) machine)) {
	for _, a := range []struct {
		name  string
		arch  *Arch
		audit uint32
	}{{"amd64", &amd64, unix.AUDIT_ARCH_X86_64}, {"arm64", &arm64, unix.AUDIT_ARCH_AARCH64}} {
		t.Run(a.name, func(t *testing.T) {
			body(t, func(o Options) machine {
				o.Token, o.Helper = testPass, testHelper
				return interpret(t, a.arch, a.audit, o.Features, a.arch.Filter(o))
			})
		})
	}
}

func interpret(t *testing.T, arch *Arch, audit uint32, features Feature, filter []unix.SockFilter) machine {
	var program []bpf.Instruction
	for _, in := range filter {
		program = append(program, bpf.RawInstruction{Op: in.Code, Jt: in.Jt, Jf: in.Jf, K: in.K}.Disassemble())
	}
	vm, err := bpf.NewVM(program)
	if err != nil || len(program) > unix.BPF_MAXINSNS {
		t.Fatalf("features %#b: %d instructions: %v", features, len(program), err)
	}
	return machine{t, arch, audit, features, vm}
}

func (m machine) run(nr uint32, args [6]uint64) uint32 {
	// The interpreter loads each word of struct seccomp_data big-endian.
	var data [64]byte
	binary.BigEndian.PutUint32(data[0:], nr)
	binary.BigEndian.PutUint32(data[4:], m.audit)
	for i, arg := range args {
		binary.BigEndian.PutUint64(data[16+8*i:], bits.RotateLeft64(arg, 32))
	}
	verdict, err := m.vm.Run(data[:])
	if err != nil {
		m.t.Fatal(err)
	}
	return uint32(verdict)
}

func (m machine) check(nr uint32, args [6]uint64) {
	c := attempt{m.arch.Name(int32(nr)), args, m.features}
	if got, want := m.run(nr, args), c.expected(); got != want {
		m.t.Fatalf("call %d %q %#x with features %#b: verdict %#x, want %#x", nr, c.name, args, m.features, got, want)
	}
}

func (m machine) number(name string) (uint32, bool) {
	nr := slices.Index(m.arch.names, name)
	return uint32(nr), nr >= 0
}

func TestEveryNumberUnderEveryFeatureSet(t *testing.T) {
	eachArch(t, func(_ *testing.T, compile func(Options) machine) {
		for features := range everyFeature + 1 {
			m := compile(Options{Features: features})
			for nr := range uint32(520) {
				m.check(nr, [6]uint64{})
			}
		}
	})
}

// The kernel cuts int arguments to 32 bits, so each case is tried again with
// the upper halves set.
func TestEveryArgumentRule(t *testing.T) {
	cases := map[string][][6]uint64{}
	for name, g := range grids() {
		cases[name] = g.combinations()
	}
	eachArch(t, func(_ *testing.T, compile func(Options) machine) {
		for features := range everyFeature + 1 {
			if on := bits.OnesCount16(uint16(features)); on > 2 && bits.OnesCount16(uint16(everyFeature))-on > 1 {
				continue
			}
			m := compile(Options{Features: features})
			for name, all := range cases {
				nr, ok := m.number(name)
				for i := 0; ok && i < len(all); i++ {
					args := all[i]
					m.check(nr, args)
					for j := range args {
						args[j] |= 1 << 32
					}
					m.check(nr, args)
				}
			}
		}
	})
}

func TestWaiversWithoutABroker(t *testing.T) {
	eachArch(t, func(_ *testing.T, compile func(Options) machine) {
		for _, waived := range []Feature{OpenSockets, OpenProcesses, OpenNetwork | OpenSockets | OpenProcesses} {
			// With a broker they change nothing.
			for _, m := range []machine{compile(Options{Features: waived | NoBroker}), compile(Options{Features: waived})} {
				tried := grids()
				for nr, name := range m.arch.names {
					for _, args := range tried[name].combinations() {
						m.check(uint32(nr), args)
					}
				}
			}
		}
	})
}

// After a failed argument test, a filter that forgets to load the number again
// takes the argument for it.
func TestArgumentIsNeverTakenForTheNumber(t *testing.T) {
	eachArch(t, func(_ *testing.T, compile func(Options) machine) {
		m := compile(Options{Features: TrapWrites | TrapMetadata | TrapSignals | TrapOwners})
		for nr := range uint32(480) {
			for v := range uint64(480) {
				if name := m.arch.Name(int32(nr)); name != "socket" && name != "socketpair" {
					m.check(nr, [6]uint64{v, v, v, v, v, v})
				} else {
					m.check(nr, [6]uint64{v, unix.SOCK_STREAM, v, v, v, v})
				}
			}
		}
	})
}

func TestForeignNumberingsNeverPass(t *testing.T) {
	const x32 = 0x40000000
	eachArch(t, func(t *testing.T, compile func(Options) machine) {
		m := compile(Options{})
		for nr := range uint32(600) {
			for _, high := range []uint32{x32 | nr, 1<<31 | nr, 1<<16 | nr, ^nr} {
				if got := m.run(high, [6]uint64{}); got != fails(unix.ENOSYS) {
					t.Fatalf("call %#x: verdict %#x, want ENOSYS", high, got)
				}
			}
			for _, audit := range []uint32{0, unix.AUDIT_ARCH_I386, unix.AUDIT_ARCH_ARM, unix.AUDIT_ARCH_X86_64, unix.AUDIT_ARCH_AARCH64} {
				foreign := m
				foreign.audit = audit
				if got := foreign.run(nr, [6]uint64{}); audit != m.audit && got != killed {
					t.Fatalf("call %d of architecture %#x: verdict %#x, want a kill", nr, audit, got)
				}
			}
		}
	})
}

func TestBlockOnlyNarrows(t *testing.T) {
	eachArch(t, func(t *testing.T, compile func(Options) machine) {
		// Every second name makes the most spans, and so the longest jumps.
		var many []string
		for nr := 0; nr < len(amd64.names); nr += 2 {
			many = append(many, amd64.names[nr])
		}
		for _, block := range [][]string{{"ptrace", "openat", "umount", "clone3", "openat2", "no_such_call", "", "read write"}, many} {
			m := compile(Options{Features: TrapWrites, Block: block})
			for nr := range uint32(520) {
				name := m.arch.Name(int32(nr))
				// C libraries fall back from clone3 and openat2 on ENOSYS alone.
				want := choose(among(name, "clone3", "openat2"), fails(unix.ENOSYS), fails(unix.EPERM))
				isBlocked := slices.Contains(block, name) || name == "umount2" && slices.Contains(block, "umount")
				if name == "" || !isBlocked {
					m.check(nr, [6]uint64{})
				} else if got := m.run(nr, [6]uint64{}); got != want {
					t.Errorf("blocked call %s: verdict %#x, want %#x", name, got, want)
				}
			}
		}
	})
}
