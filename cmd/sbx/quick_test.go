package main

import (
	"reflect"
	"testing"

	"github.com/alecthomas/kong"
	"pgregory.net/rapid"
)

func TestQuickParseAgreesWithKong(t *testing.T) {
	grammar := func(into any) *kong.Kong {
		return kong.Must(into, kong.KindMapper(reflect.String, kong.MapperFunc(rawString)), kong.Exit(func(int) {}), kong.NoDefaultHelp())
	}
	var flags []string
	for _, flag := range grammar(new(runCommand)).Model.Flags {
		flags = append(flags, "--"+flag.Name)
	}
	flags = append(flags, "-c", "--cputime", "--policy-flags", "--policy=read-only", "--Net")
	t.Setenv("SBX_WORKSPACE", "/pinned")
	taken := 0
	agree := func(args []string) {
		var quick, slow runCommand
		if !quickParse(&quick, args) {
			return
		}
		taken++
		if _, err := grammar(&slow).Parse(args); err != nil || !reflect.DeepEqual(quick, slow) {
			t.Fatalf("%q:\nquick %+v\nkong  %+v (%v)", args, quick, slow, err)
		}
	}
	values := [][]string{nil, {""}, {"a"}, {"a,b"}, {"a b\xff"}, {"1s"}, {"7"}, {"-x"}, {"true"}}
	for _, flag := range flags {
		for _, value := range values {
			agree(append([]string{flag}, value...))
		}
	}
	lines := rapid.Custom(func(t *rapid.T) (args []string) {
		for range rapid.IntRange(0, 4).Draw(t, "flags") {
			args = append(append(args, rapid.SampledFrom(flags).Draw(t, "flag")), rapid.SampledFrom(values).Draw(t, "value")...)
		}
		return args
	})
	for seed := range 1000 {
		agree(lines.Example(seed))
	}
	if taken < 100 || !quickParse(new(runCommand), []string{"--policy", "read-only", "--allow-git", "-c", "true"}) {
		t.Fatalf("the usual forms went to kong; %d lines did not", taken)
	}
}
