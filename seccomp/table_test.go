//go:build linux && (amd64 || arm64)

package seccomp

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/elastic/go-seccomp-bpf/arch"
)

func TestEveryRuleHasAReasonAndKnownCalls(t *testing.T) {
	tried := grids()
	for features := range everyFeature + 1 {
		for _, r := range (Options{Features: features, Block: []string{"ptrace"}}).rules() {
			if strings.TrimSpace(r.why) == "" || r.calls == "" {
				t.Fatalf("the rule for %q needs calls and a reason", r.calls)
			}
			for name := range strings.FieldsSeq(r.calls) {
				// The compiler skips a name that it does not know.
				if !slices.Contains(amd64.names, name) {
					t.Fatalf("a rule names %q, which is no call", name)
				}
				if _, ok := tried[name]; len(r.when) > 0 && !ok {
					t.Fatalf("a rule tests the arguments of %s: add it to grids", name)
				}
			}
		}
	}
}

// sysCalls reads the numbers that x/sys has for an architecture.
func sysCalls(t *testing.T, goarch string) map[int]string {
	dir, err := exec.Command("go", "list", "-f", "{{.Dir}}", "golang.org/x/sys/unix").Output()
	if err != nil {
		t.Skipf("the source of x/sys is not at hand: %v", err)
	}
	source, err := os.ReadFile(strings.TrimSpace(string(dir)) + "/zsysnum_linux_" + goarch + ".go")
	if err != nil {
		t.Fatal(err)
	}
	calls := map[int]string{}
	for _, match := range regexp.MustCompile(`SYS_(\w+)\s+= (\d+)`).FindAllStringSubmatch(string(source), -1) {
		if nr, _ := strconv.Atoi(match[2]); match[1] != "ARCH_SPECIFIC_SYSCALL" { // the start of an unused range
			calls[nr] = strings.ToLower(match[1])
		}
	}
	if len(calls) < 300 {
		t.Fatalf("found only %d calls in x/sys", len(calls))
	}
	return calls
}

func TestNamesAgreeWithTheLibraries(t *testing.T) {
	for goarch, a := range map[string]struct {
		own     *Arch
		library *arch.Info
	}{"amd64": {&amd64, arch.X86_64}, "arm64": {&arm64, arch.AARCH64}} {
		sys := sysCalls(t, goarch)
		for nr := range 1024 {
			want, ok := sys[nr]
			if other, known := a.library.SyscallNumbers[nr]; !ok {
				want = other
			} else if known && other != want && want != "newfstatat" {
				t.Errorf("%s call %d: x/sys says %q, go-seccomp-bpf %q", goarch, nr, want, other)
			}
			if got := a.own.Name(int32(nr)); got != want {
				t.Errorf("%s call %d is named %q, want %q: update internal/gen and run go generate", goarch, nr, got, want)
			}
		}
	}
}

// A call without a rule gets ENOSYS, which is safe but should be someone's decision.
func TestTableDecidesEveryKnownCall(t *testing.T) {
	known := []map[int]string{sysCalls(t, "amd64"), sysCalls(t, "arm64")}
	for features := range everyFeature + 1 {
		decided := map[string]bool{}
		for _, r := range (Options{Features: features}).rules() {
			for name := range strings.FieldsSeq(r.calls) {
				decided[name] = decided[name] || len(r.when) == 0
			}
		}
		for _, calls := range known {
			for _, name := range calls {
				if !decided[name] {
					t.Fatalf("with features %#b no rule decides %s for all arguments: add one", features, name)
				}
			}
		}
	}
}
