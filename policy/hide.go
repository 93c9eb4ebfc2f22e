package policy

import (
	"io/fs"
	"path"
	"slices"
	"strings"
)

// hideDefaults adds the default hidden paths.
func (b *builder) hideDefaults() {
	if b.Policy.NoDefaultHidden {
		return
	}
	lists := hiddenInHome
	if b.host.OS == "darwin" {
		lists = slices.Concat(lists, hiddenInMacHome)
	}
	for _, home := range b.homes {
		b.hideUnder(lists, "", home)
		for _, name := range linkFarms {
			b.hideLinkedFiles(path.Join(home, name))
		}
	}
	for _, moved := range movedHomes {
		for dir := range strings.SplitSeq(b.env.get(moved.variable), ":") {
			if path.IsAbs(dir) {
				b.hideUnder(lists, moved.path, dir)
			}
		}
	}
	for _, list := range hiddenOnSystem[b.host.OS] {
		for _, p := range list.paths {
			at := b.trace(p)
			b.hide(at, list.why, at.absent() || !at.isDir() && !b.isReadable(at.path))
		}
	}
}

// hideUnder hides the entries that lie in the part of a home folder which is now at dir.
func (b *builder) hideUnder(lists []pathList, part, dir string) {
	for _, list := range lists {
		for _, p := range list.paths {
			if part == "" || Within(p, part) {
				b.hide(b.trace(dir+"/"+p[len(part):]), list.why, false)
			}
		}
	}
}

func (b *builder) hideLinkedFiles(dir string) {
	if !b.trace(dir).isDir() {
		return
	}
	// A folder that the user cannot list has no links to find.
	entries, _ := b.readDir(dir)
	for _, entry := range entries {
		if entry.Type() != fs.ModeSymlink {
			continue
		}
		if at := b.trace(dir + "/" + entry.Name()); at.err == nil && at.mode.IsRegular() {
			b.hide(at, "keys are hidden", false)
		}
	}
}

func (b *builder) hide(at trail, why string, moot bool) {
	b.hiddenLinks = append(b.hiddenLinks, at.links...)
	if !slices.ContainsFunc(neverHidden, func(dir string) bool { return Within(at.path, dir) && !Within(at.path, sharedMemory) }) {
		b.add(Rule{Effect: Hidden, Path: at.path, Why: why, Absent: at.absent(), Moot: moot})
	}
}

// addDevices closes /dev but for the harmless devices. Seatbelt's fixed rules
// do that on macOS, where the list is a different one.
func (b *builder) addDevices() {
	if b.host.OS != "linux" {
		return
	}
	b.add(Rule{Effect: Hidden, Source: FromDevices, Path: "/dev", Why: "devices are closed"})
	b.add(Rule{Effect: Readable, Source: FromDevices, Path: sharedMemory, Why: "shared memory"})
	for _, device := range harmlessDevices {
		b.add(Rule{Effect: Writable, Source: FromDevices, Path: device, Why: "a harmless device"})
	}
	if b.Policy.AllowGPU {
		b.addGPUs()
	}
}
