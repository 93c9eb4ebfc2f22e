package resolve

import (
	"fmt"
	"math"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/realpath"
)

// mount shows the directory root of a file system at point.
type mount struct{ device, root, point, kind string }

// kernelFileSystems are as dangerous inside a workspace, in a chroot say, as
// in their usual place.
var kernelFileSystems = []string{"proc", "sysfs", "cgroup", "cgroup2", "debugfs", "tracefs", "securityfs", "binfmt_misc"}

// addMountAliases repeats each deny wherever a bind mount shows the same files.
// WSL2, for one, shows the whole root file system a second time under /mnt.
func addMountAliases(m *machine, d *draft) error {
	d.Rules.Sort()
	if m.OS != "linux" || runtime.GOOS != "linux" {
		return nil
	}
	text, err := realpath.ReadFile("/proc/self/mountinfo", math.MaxInt64)
	if err != nil {
		return fmt.Errorf("cannot list the mounts: %w: sbx needs /proc mounted", err)
	}
	addAliases(d, parseMounts(text))
	return nil
}

// parseMounts reads the format of proc_pid_mountinfo(5).
func parseMounts(text string) []mount {
	var mounts []mount
	for line := range strings.Lines(text) {
		before, after, _ := strings.Cut(line, " - ")
		kind, _, _ := strings.Cut(after, " ")
		if f := strings.SplitN(before, " ", 6); len(f) == 6 {
			mounts = append(mounts, mount{f[2], unescapeMount(f[3]), unescapeMount(f[4]), kind})
		}
	}
	return mounts
}

func unescapeMount(p string) string {
	if !strings.Contains(p, `\`) {
		return p
	}
	return strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace(p)
}

// mountOf returns the index of the mount that p is on, or -1.
func mountOf(mounts []mount, p string) int {
	found := -1
	for i, m := range mounts {
		if policy.Within(p, m.point) && (found < 0 || len(m.point) >= len(mounts[found].point)) {
			found = i
		}
	}
	return found
}

func rebase(p, from, to string) string { return path.Join(to, p[len(from):]) }

func addAliases(d *draft, mounts []mount) {
	var aliases []policy.Rule
	count := make(map[string]int, len(mounts))
	for _, m := range mounts {
		count[m.device]++
		if slices.Contains(kernelFileSystems, m.kind) && d.inWritable(m.point) {
			aliases = append(aliases, policy.Rule{Effect: policy.Protected, Path: m.point, Why: policy.KernelDir.Reason()})
		}
	}
	if len(count) < len(mounts) {
		for _, rule := range d.Rules {
			if !rule.Effect.Denies() {
				continue
			}
			if own := mountOf(mounts, rule.Path); own >= 0 && count[mounts[own].device] > 1 {
				aliases = append(aliases, aliasesOf(d, rule, mounts, own)...)
			}
		}
	}
	for _, rule := range aliases {
		d.add(rule)
	}
	if len(aliases) > 0 {
		d.Rules.Sort()
	}
}

func aliasesOf(d *draft, rule policy.Rule, mounts []mount, own int) []policy.Rule {
	var aliases []policy.Rule
	inside := rebase(rule.Path, mounts[own].point, mounts[own].root)
	for i, m := range mounts {
		if i == own || m.device != mounts[own].device {
			continue
		}
		alias := rule
		switch {
		case policy.Within(inside, m.root):
			alias.Path = rebase(inside, m.root, m.point)
		case policy.Within(m.root, inside) && rule.Glob == "":
			// The mount shows a part of the denied path, which a deeper rule may open.
			source := rebase(m.root, inside, rule.Path)
			opened := rule.Effect == policy.Hidden && d.MayRead(source)
			if opened || d.Decide(policy.Request{Op: policy.Write, Path: source}).Allowed {
				continue
			}
			alias.Path = m.point
		default:
			continue
		}
		visible := alias.Path != rule.Path && mountOf(mounts, alias.Path) == i
		if visible && (rule.Effect == policy.Hidden || d.inWritable(alias.Path)) {
			aliases = append(aliases, alias)
		}
	}
	return aliases
}
