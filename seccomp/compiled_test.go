//go:build linux && (amd64 || arm64)

package seccomp

import (
	"bytes"
	"flag"
	"fmt"
	"go/format"
	"os"
	"slices"
	"testing"
)

var update = flag.Bool("update", false, "rewrite compiled.go")

// usual are the default policy's features, from Landlock ABI 11 on, from 6 on, and below.
var usual = []Feature{always, always | TrapOwners, always | TrapOwners | TrapSignals}

const always = TrapWrites | TrapMetadata | TrapSends

func TestCompiledFiltersAreTheTables(t *testing.T) {
	if *update {
		writeCompiled(t)
		return
	}
	if len(compiled) != 2*len(usual) {
		t.Errorf("%d filters are compiled ahead", len(compiled))
	}
	for _, a := range []*Arch{&amd64, &arm64} {
		for _, features := range usual {
			for _, o := range []Options{{Token: 0x0123456789abcdef}, {Token: 7, Helper: 99}, {Token: 7, Block: []string{"ptrace"}}} {
				if o.Features = features; !slices.Equal(a.Filter(o), a.compile(o.rules())) {
					t.Errorf("%#x, %+v: compiled.go is not what the table gives: run go generate", a.audit, o)
				}
			}
		}
	}
}

func writeCompiled(t *testing.T) {
	out := bytes.NewBufferString(`// Code generated from the table by compiled_test.go. DO NOT EDIT.

//go:build linux && (amd64 || arm64)

package seccomp

var compiled = []precompiled{`)
	for _, a := range []*Arch{&amd64, &arm64} {
		for _, features := range usual {
			fmt.Fprintf(out, "\n{%#x, %#x, []instruction{", a.audit, features)
			for i, in := range a.compile(Options{Features: features, Token: standIn, Helper: helperStandIn}.rules()) {
				if i%8 == 0 {
					out.WriteString("\n")
				}
				fmt.Fprintf(out, "{%#x, %d, %d, %#x}, ", in.Code, in.Jt, in.Jf, in.K)
			}
			out.WriteString("\n}},")
		}
	}
	source, err := format.Source(append(out.Bytes(), "\n}\n"...))
	if err == nil {
		err = os.WriteFile("compiled.go", source, 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
}
