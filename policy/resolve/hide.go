package resolve

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
)

// secretsInHome yields each default hidden path of a home, and what it holds.
func (m *machine) secretsInHome(yield func(p, what string) bool) {
	tables := [][]pathList{hiddenInHome, moreHiddenInHome}
	if m.OS == "darwin" {
		tables = append(tables, hiddenInMacHome)
	}
	for _, table := range tables {
		for _, list := range table {
			for _, p := range list.paths {
				if !yield(p, list.what) {
					return
				}
			}
		}
	}
}

// hideDefaults adds the default hidden paths, but for those that it leaves to hideMissing.
func hideDefaults(m *machine, d *draft) error {
	if d.Policy.NoDefaultHidden {
		return nil
	}
	for _, home := range m.homes {
		for p, what := range m.secretsInHome {
			if !m.lacks(home, p) {
				hide(d, m.Follow(home+"/"+p), what, false)
			}
		}
		for _, name := range linkFarms {
			if !m.lacks(home, name) {
				hideLinkedFiles(m, d, path.Join(home, name))
			}
		}
	}
	for _, moved := range hostenv.SecretLocations {
		for dir := range strings.SplitSeq(m.Env.Get(moved.Variable), ":") {
			if !path.IsAbs(dir) || dir == m.home+"/"+moved.InHome {
				continue
			}
			for p, what := range m.secretsInHome {
				if policy.Within(p, moved.InHome) {
					hide(d, m.Follow(dir+p[len(moved.InHome):]), what, false)
				}
			}
		}
	}
	for _, list := range hiddenOnSystem[m.OS] {
		for _, p := range list.paths {
			at := m.Follow(p)
			hide(d, at, list.what, at.Absent() || !at.IsDir() && !readable(at.Path))
		}
	}
	return nil
}

// hideMissing adds the hidden paths that a home does not have yet. Where the home is
// closed, only those that meet a grant need a rule, and each rule slows every decision.
func hideMissing(m *machine, d *draft) error {
	if d.Policy.NoDefaultHidden {
		return nil
	}
	for _, home := range m.homes {
		// An approval, and what sbx learn proposes, can open any other part.
		all := !slices.Contains(d.closedHomes, home) || d.Policy.Ask || d.Policy.ReportReads
		var opened []string
		for i := range d.Rules {
			if rule := &d.Rules[i]; !rule.Effect.Denies() && policy.Within(rule.Path, home) {
				all = all || rule.Path == home
				opened = append(opened, policy.Fold(rule.Path[min(len(home)+1, len(rule.Path)):]))
			}
		}
		for p, what := range m.secretsInHome {
			folded := policy.Fold(p)
			meets := func(open string) bool { return policy.Within(folded, open) || policy.Within(open, folded) }
			// No hint may offer to make a directory of keys.
			if needed := all || slices.Contains(linkFarms, p) || p == ".gnupg" || slices.ContainsFunc(opened, meets); needed && m.lacks(home, p) {
				d.add(policy.Rule{Effect: policy.Hidden, Path: path.Join(home, p), Why: policy.Secret.With(what), Absent: true})
			}
		}
	}
	return nil
}

func hideLinkedFiles(m *machine, d *draft, dir string) {
	if !m.Follow(dir).IsDir() {
		return
	}
	// A directory that the user cannot list has no links to find.
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type() != fs.ModeSymlink {
			continue
		}
		if at := m.Follow(dir + "/" + entry.Name()); at.IsFile() {
			hide(d, at, "keys are", false)
		}
	}
}

func hide(d *draft, at realpath.Result, what string, unreadable bool) {
	d.hiddenLinks = append(d.hiddenLinks, at.Links...)
	if !policy.WithinAny(at.Path, neverHidden) || policy.Within(at.Path, policy.SharedMemoryDir) {
		d.add(policy.Rule{Effect: policy.Hidden, Path: at.Path, Why: policy.Secret.With(what), Absent: at.Absent(), Unreadable: unreadable})
	}
}

// addDevices closes /dev but for the harmless devices. Seatbelt's fixed rules
// do that on macOS, where the list is a different one.
func addDevices(m *machine, d *draft) error {
	if m.OS != "linux" {
		return nil
	}
	add := func(effect policy.Effect, p string, cause policy.Cause) {
		d.add(policy.Rule{Effect: effect, Source: policy.FromDevices, Path: p, Why: cause.Reason()})
	}
	add(policy.Hidden, "/dev", policy.ClosedDevice)
	add(policy.Readable, policy.SharedMemoryDir, policy.InSharedMemory)
	for _, device := range harmlessDevices {
		add(policy.Writable, device, policy.HarmlessDevice)
	}
	if !d.Policy.AllowGPU {
		return nil
	}
	for _, pattern := range policy.GPUPatterns() {
		found, _ := filepath.Glob(pattern) // the patterns are well formed
		for _, p := range found {
			if at := m.Follow(p); at.Path == p && at.Mode&fs.ModeCharDevice != 0 {
				add(policy.Writable, p, policy.ByAllowGPU)
			}
		}
	}
	return nil
}
