package seatbelt

import (
	"path"
	"slices"

	"github.com/sbx/sbx/policy"
)

// The policy's ranks are not left to Seatbelt's precedence, which is known only
// from reports. Each grant carries the denies that outrank it as exceptions,
// so the grants mean the same in any order. The few deny rules follow them,
// and nothing has to win against those.

const (
	isFolder     = "(vnode-type DIRECTORY)"
	isFile       = "(vnode-type REGULAR-FILE)"
	isSocket     = "(vnode-type SOCKET)"
	fileOrFolder = "(require-any " + isFile + " " + isFolder + ")"
	inDev        = `(subpath "` + devices + `")`
)

// covered matches what a grant, an exception or a glob covers.
func (w *writer) covered(r rule) string {
	if r.isGlob() {
		return w.regex(r.glob.pattern)
	}
	return w.subpath(r.path)
}

// denied matches every spelling of what a denying rule covers, leaving its
// exceptions aside.
func (w *writer) denied(r rule) string {
	if r.isGlob() {
		return w.covered(r)
	}
	return anyOf(w.anyCase([]string{r.path}, orBeneath)...)
}

// carve narrows the filter of a grant by the rules above it that block it.
func (w *writer) carve(filter string, grant *rule, above ruleList, blocks func(*rule) bool) string {
	filters := []string{filter}
	if grant.path == "/" {
		filters = append(filters, not(inDev))
	}
	var plain []string
	for _, r := range above.where(func(r *rule) bool { return blocks(r) && r.meets(grant) && !grant.passesBy(r) }) {
		if r.isGlob() || len(r.except) > 0 {
			filters = append(filters, anyOf(append([]string{not(w.denied(r))}, each(r.except, w.covered)...)...))
		} else {
			plain = append(plain, r.path)
		}
	}
	return allOf(append(filters, each(w.anyCase(plain, orBeneath), not)...)...)
}

func (w *writer) allowReads(rules ruleList) {
	all := plainRule(policy.Readable, "/")
	filters := []string{w.carve(`(subpath "/")`, &all, rules, hides)}
	for i := 0; i < len(rules) && !w.full(); i++ {
		grant := &rules[i]
		// Any other grant adds nothing to the first filter.
		if !denies(grant) && (policy.Within(grant.path, devices) || rules[:i].any(func(r *rule) bool { return hides(r) && r.meets(grant) })) {
			filters = append(filters, w.carve(w.covered(*grant), grant, rules[i+1:], hides))
		}
	}
	w.rule("Everything but devices and hidden paths, then the grants inside those.", "allow file-read* file-clone process-exec", filters...)
}

func (w *writer) allowWrites(rules ruleList) {
	var filters, ioctls, inGit, opened []string
	for i := 0; i < len(rules) && !w.full(); i++ {
		if grant := &rules[i]; writable(grant) {
			filter := w.carve(w.covered(*grant), grant, rules[i+1:], limitsWrites)
			switch grant.source {
			case policy.FromGit:
				inGit = append(inGit, allOf(filter, fileOrFolder))
			case policy.FromDevices:
				opened = append(opened, filter)
			default:
				if filters = append(filters, filter); policy.Within(grant.path, devices) {
					ioctls = append(ioctls, filter)
				}
			}
		}
	}
	w.rule("The writable paths, less what is protected or hidden in each.", "allow file-write* file-link", filters...)
	w.rule("The devices among them.", "allow file-ioctl", ioctls...)
	w.rule("Repositories take files and folders. Git renames where it cannot link.", "allow file-write*", inGit...)
	w.rule("Files that can be opened, but not removed or replaced.", "allow file-write-data", opened...)

	w.allowSystemTemp(rules)
}

// denyDevices lets a deny that names a device close it, harmless or not.
func (w *writer) denyDevices(rules ruleList) {
	dev := plainRule(policy.Hidden, devices)
	named := rules.where(func(r *rule) bool {
		namesSome := r.isGlob() || len(r.key) > len(devices)
		return denies(r) && r.meets(&dev) && namesSome
	})
	filter := func(r rule) string { return allOf(inDev, but(w.denied(r), each(r.except, w.covered)...)) }
	w.rule("Devices that the policy protects.", "deny file-write* file-write-data", each(named, filter)...)
	w.rule("Devices that it hides.", "deny file-read* file-read-data", each(named.where(hides), filter)...)
}

// pinNames keeps in place the names that rules hang on. Seatbelt sees a rename
// as an unlink and a create, so rmdir and mkdir of these names go with it.
func (w *writer) pinNames(rules ruleList, sockets []string) {
	grants := rules.where(writable)
	inGrant := make(map[string]bool, len(grants))
	var temps, tops, pinned []string
	for _, g := range grants {
		inGrant[g.key] = true
		switch {
		case g.isGlob():
		case g.source == policy.FromTemp, g.source == policy.FromGit:
			temps = append(temps, w.literal(g.path))
		case g.source == policy.FromWorkspace:
			pinned = append(pinned, g.path)
		default:
			tops = append(tops, w.literal(g.path))
		}
	}
	named := slices.Concat(rules, each(sockets, func(p string) rule { return plainRule(policy.Readable, p) }))
	for _, r := range named {
		dir, key := r.path, r.key
		if !r.isGlob() {
			dir, key = path.Dir(dir), path.Dir(key)
		}
		// The ancestors above the outermost grant cannot be changed anyway.
		keep := len(pinned)
		for ; dir != "/"; dir, key = path.Dir(dir), path.Dir(key) {
			if pinned = append(pinned, dir); inGrant[key] || inGrant["/"] {
				keep = len(pinned)
			}
		}
		pinned = pinned[:keep]
	}
	var filters []string
	if len(pinned) > 0 {
		filters = append(filters, but(anyOf(w.anyCase(pinned, exactly)...), tops...))
	}
	if len(tops) > 0 {
		filters = append(filters, but(anyOf(tops...), isFile))
	}
	w.rule("Rules follow names, so the folders that lead to them stay in place.", "deny file-write-create file-write-unlink file-link", filters...)
	w.rule("A granted file can be replaced, but gets no second name.", "deny file-link", tops...)
	w.rule("A temp folder or a repository grants what it holds, not itself.",
		// Not file-write-data, which access(2) asks about for test -w.
		"deny file-write-create file-write-unlink file-write-mode file-write-owner file-write-flags file-write-xattr file-write-times file-link", temps...)
	w.rule("", "deny file-write-data", each(temps, func(temp string) string { return but(temp, isFolder) })...)
}

// pinFolders guards the globs that reach into directories of any name. Seatbelt
// judges a rename by the directory's own path, not by what it holds, so a match
// could be carried out of the glob's reach, or made elsewhere and carried in.
func (w *writer) pinFolders(rules ruleList, protectWaived bool) error {
	grants := rules.where(writable)
	deep := rules.where(func(r *rule) bool { return denies(r) && r.glob.deep && grants.any(r.meets) })
	var filters []string
	if !protectWaived && len(deep) > 0 {
		var free []string
		if guards := deep.where(isGitGuard); len(guards) == len(deep) {
			var err error
			if free, err = w.freeGitFolders(guards); err != nil {
				return err
			}
		}
		filters = []string{but(isFolder, free...)}
	} else if hidden := deep.where(hides); len(hidden) > 0 {
		bases := each(hidden, func(r rule) string { return r.path })
		filters = []string{allOf(isFolder, anyOf(w.anyCase(bases, orBeneath)...))}
	}
	w.rule("Moving a folder could carry files past a glob.", "deny file-write-unlink", filters...)
	return nil
}

// denyAliases matters only if Seatbelt ever reports a file by its other name.
func (w *writer) denyAliases() {
	aliases := each(firmlinks, func(dir string) string { return `(subpath "` + dataVolume + dir + `")` })
	w.rule("The same files under names that no rule above knows.", "deny file-read* file-read-data file-write* file-link file-clone process-exec", aliases...)
}
