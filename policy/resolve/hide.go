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

// hideDefaults adds the default hidden paths.
func hideDefaults(m *machine, d *draft) error {
	if d.Policy.NoDefaultHidden {
		return nil
	}
	lists := hiddenInHome
	if m.OS == "darwin" {
		lists = slices.Concat(lists, hiddenInMacHome)
	}
	// hideUnder hides the entries that lie in the part of a home which is now at dir.
	hideUnder := func(part, dir string) {
		for _, list := range lists {
			for _, p := range list.paths {
				if part == "" || policy.Within(p, part) {
					hide(d, m.Follow(dir+"/"+p[len(part):]), list.what, false)
				}
			}
		}
	}
	for _, home := range m.homes {
		hideUnder("", home)
		for _, name := range linkFarms {
			hideLinkedFiles(m, d, path.Join(home, name))
		}
	}
	for _, moved := range hostenv.SecretLocations {
		for dir := range strings.SplitSeq(m.Env.Get(moved.Variable), ":") {
			if path.IsAbs(dir) {
				hideUnder(moved.InHome, dir)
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
