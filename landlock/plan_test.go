//go:build unix

package landlock_test

import (
	"errors"
	"flag"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sbx/sbx/helper/sbxtest"
	"github.com/sbx/sbx/landlock"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/resolve"
)

func TestMain(m *testing.M) {
	// These are defaults: the command line is parsed later, and wins.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "100", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// world is a small machine to draw policies for.
type world struct {
	*sbxtest.Fixture
	// files and directories exist, and absent paths do not. No rule is drawn for
	// those in variants, which differ from a default rule's path in case alone.
	files, dirs, absent, variants []string
}

func eachWorld(t *testing.T, body func(*testing.T, world)) {
	for name, layout := range map[string]sbxtest.Layout{
		"apart": sbxtest.Apart, "workspace in temp": sbxtest.WorkspaceInTemp, "home in temp": sbxtest.HomeInTemp,
	} {
		t.Run(name, func(t *testing.T) {
			w := world{Fixture: sbxtest.New(t, sbxtest.Users()[0], layout)}
			common := []string{"f", "a/f", "a/x.key", "a/b/f", "ab/f"}
			for top, own := range map[string][]string{
				w.Workspace: {".git/config", ".env", "a/.git/config"},
				w.Home:      {".ssh/id_test", ".netrc", ".config/gh/hosts", ".config/other/f"},
				w.Outside:   nil,
				w.Temp:      nil,
			} {
				for _, name := range slices.Concat(common, own) {
					w.WriteFile(top+"/"+name, "")
					w.files, w.dirs = append(w.files, top+"/"+name), append(w.dirs, path.Dir(top+"/"+name))
				}
				for _, name := range []string{"new", "new/deeper", "a/new", "a/new.key", ".claude/f", ".aws/f"} {
					w.absent = append(w.absent, top+"/"+name)
				}
				w.variants = append(w.variants, top+"/.GIT/f", top+"/.SSH/f")
			}
			w.dirs = append(w.dirs, path.Dir(w.Home), path.Dir(w.Workspace))
			for _, paths := range []*[]string{&w.files, &w.dirs, &w.absent, &w.variants} {
				slices.Sort(*paths)
				*paths = slices.Compact(*paths)
			}
			body(t, w)
		})
	}
}

func (w world) draw(t *rapid.T) *policy.Resolved {
	target := rapid.Custom(func(t *rapid.T) string {
		anyDir := rapid.SampledFrom(w.dirs)
		return rapid.OneOf(anyDir, anyDir, rapid.SampledFrom(w.files), rapid.SampledFrom(w.absent),
			rapid.Map(anyDir, func(dir string) string { return dir + "/**/*.key" })).Draw(t, "path")
	})
	some := rapid.SliceOfN(target, 0, 2)
	p := policy.Policy{
		Mode: rapid.SampledFrom([]policy.Mode{policy.WorkspaceWrite, policy.WorkspaceWrite, policy.ReadOnly}).Draw(t, "mode"),
		Read: some.Draw(t, "read"), DenyRead: some.Draw(t, "deny-read"), DenyWrite: some.Draw(t, "deny-write"),
		ExcludeSlashTmp: rapid.Bool().Draw(t, "exclude /tmp"),
	}
	if p.Mode != policy.ReadOnly {
		p.Write = some.Draw(t, "write")
	}
	if rapid.Bool().Draw(t, "waive") {
		p.Waive = []policy.Guarantee{policy.Protect}
	}
	env := []string{"HOME=" + w.Home, "TMPDIR=" + rapid.SampledFrom([]string{"", w.Outside + "/a", w.Temp}).Draw(t, "TMPDIR")}
	r, err := resolve.Resolve(p, resolve.Host{OS: "linux", Workspace: w.Workspace, Env: env, Scratch: w.Temp + "/scratch"})
	if errors.Is(err, policy.ErrInvalid) {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	return r
}

func allows(r *policy.Resolved, op policy.Op, name string) bool {
	return r.Decide(policy.Request{Op: op, Path: name}).Allowed
}

// reads is what the plan's fields promise about a file, which may be made later.
func reads(p landlock.Plan, name string) bool {
	if slices.ContainsFunc(slices.Concat(p.Read, p.Write, p.Devices), func(dir string) bool { return policy.Within(name, dir) }) {
		return true
	}
	for at := name; at != "/"; at = path.Dir(at) {
		if skip, listed := p.Around[path.Dir(at)]; listed && !slices.Contains(skip, strings.ToLower(path.Base(at))) {
			if _, err := os.Lstat(at); err == nil {
				return true
			}
		}
	}
	return false
}

// keptAbsent is the one exception for reads: a default hidden path in a writable
// directory needs no trap if it is not there and the command cannot make it.
func keptAbsent(r *policy.Resolved, p landlock.Plan, name string) bool {
	_, err := os.Lstat(name)
	byDefault := r.Decide(policy.Request{Op: policy.Read, Path: name}).Rule.Source == policy.FromDefault
	return err != nil && byDefault && !p.Writes(name) && slices.ContainsFunc(r.Rules, func(rule policy.Rule) bool {
		return rule.Effect == policy.Writable && policy.Within(name, rule.Path)
	})
}

func TestPlanIsNeverWiderThanThePolicy(t *testing.T) {
	eachWorld(t, func(t *testing.T, w world) {
		devices := []string{"/dev/null", "/dev/tty", "/dev/pts/0", "/dev/sda", "/dev/shm/f"}
		rapid.Check(t, func(t *rapid.T) {
			r := w.draw(t)
			p := landlock.NewPlan(r, rapid.IntRange(1, 11).Draw(t, "abi"))
			for _, name := range slices.Concat(w.files, w.absent, w.variants, devices) {
				floor, allowed := p.Writes(name), allows(r, policy.Write, name)
				if floor && !allowed || p.NeedsNoBroker && allowed && !floor {
					t.Fatalf("write %s: floor %t, policy %t\n%+v", name, floor, allowed, p)
				}
				if !p.TrapReads && reads(p, name) && !allows(r, policy.Read, name) && !keptAbsent(r, p, name) {
					t.Fatalf("the floor reads the hidden %s\n%+v", name, p)
				}
			}
		})
	})
}

func TestPlanGrantsEveryAllowedRead(t *testing.T) {
	eachWorld(t, func(t *testing.T, w world) {
		rapid.Check(t, func(t *rapid.T) {
			r := w.draw(t)
			p := landlock.NewPlan(r, rapid.IntRange(1, 11).Draw(t, "abi"))
			for _, name := range slices.Concat(w.files, w.absent) {
				// What the command can make, it has to be able to read back.
				there := slices.Contains(w.files, name) || allows(r, policy.Create, name)
				if there && allows(r, policy.Read, name) && !p.TrapReads && !reads(p, name) {
					t.Fatalf("nothing lets the command read %s\n%+v", name, p)
				}
			}
		})
	})
}

// A plan that trapped every read and granted no write would pass the tests above.
func TestDefaultPlanLeavesReadsAndTempToTheKernel(t *testing.T) {
	f := sbxtest.New(t, sbxtest.Users()[0], sbxtest.Apart)
	r, err := resolve.Resolve(policy.Policy{}, resolve.Host{OS: "linux", Workspace: f.Workspace, Env: []string{"HOME=" + f.Home}})
	if err != nil {
		t.Fatal(err)
	}
	p := landlock.NewPlan(r, 6)
	if p.TrapReads || p.NeedsNoBroker || !p.CloseTCP || p.Writes(f.Temp+"/f") || !p.Writes(r.Temp+"/f") || !p.Writes(r.Cache+"/f") || !p.Writes("/dev/null") {
		t.Errorf("plan: %+v", p)
	}
}

func TestSpellingsOfOneDirectoryShareWhatIsHidden(t *testing.T) {
	f := sbxtest.New(t, sbxtest.Users()[0], sbxtest.Apart)
	for _, name := range []string{".config/x/f", ".config/y/f", "Snap/firefox/f", "Snap/f"} {
		f.WriteFile(f.Home+"/"+name, "")
	}
	r, err := resolve.Resolve(policy.Policy{OpenHome: true, DenyRead: []string{"~/.CONFIG/x"}, Read: []string{"~/Snap"}},
		resolve.Host{OS: "linux", Workspace: f.Workspace, Env: []string{"HOME=" + f.Home}})
	if err != nil {
		t.Fatal(err)
	}
	p := landlock.NewPlan(r, 6)
	for name, want := range map[string]bool{".config/x/f": false, ".config/y/f": true, "Snap/firefox/f": false, "Snap/f": true} {
		name = f.Home + "/" + name
		if floor, allowed := reads(p, name), allows(r, policy.Read, name); floor != want || allowed != want || p.TrapReads {
			t.Errorf("read %s: floor %t, policy %t, want %t", name, floor, allowed, want)
		}
	}
}
