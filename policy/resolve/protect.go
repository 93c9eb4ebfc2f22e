package resolve

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/autorun"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
)

// protector gathers the default protected paths. Which of them become rules is
// known only once --allow-git has had its say.
type protector struct {
	m *machine
	d *draft
	// rules are in the order found, and paths holds the Path of each.
	rules []policy.Rule
	paths map[string]bool
}

// protectDefaults adds the default protected paths.
func protectDefaults(m *machine, d *draft) error {
	if d.inWritable("/") {
		for _, dir := range []string{"/proc", "/sys"} {
			d.add(policy.Rule{Effect: policy.Protected, Path: dir, Why: policy.KernelDir.Reason()})
		}
	}
	waived := d.Policy.Waives(policy.Protect)
	if d.Policy.Name() != policy.WorkspaceWrite || waived && !d.Policy.AllowGit {
		return nil
	}
	d.NoSettingsGuard = m.OS != "linux"
	p := &protector{m: m, d: d, paths: map[string]bool{}}
	for _, link := range d.hiddenLinks {
		p.add(link, policy.LeadsToHidden.Reason())
	}
	for _, own := range OwnFiles(d.Policy, m.Host) {
		p.protect(m.absolute(own), policy.OwnFile)
	}
	git := newGitScanner(p)
	d.git = git
	for _, top := range protectedTops(d) {
		if err := p.protectTop(top, git); err != nil {
			return fmt.Errorf("cannot keep the guarantee protect in %q: %w: repair it, or use --waive protect", top, err)
		}
	}
	if d.Policy.AllowGit {
		openRepositories(p, git.repositories)
	}
	for _, rule := range p.rules {
		// A repository elsewhere is read-only anyway, but its rule names the flag.
		if !waived && (d.inWritable(rule.Path) || rule.Why.Cause == policy.Repository) {
			d.add(rule)
		}
	}
	return nil
}

// OwnFiles lists what sbx itself runs, obeys or records, as a Policy would name it.
func OwnFiles(p policy.Policy, h Host) (names []string) {
	if h.Self != "" {
		names = append(names, h.Self, ServerBeside(h.Self))
	}
	names = append(append(names, p.Audit), p.Settings...)
	for _, base := range hostenv.OwnBases() {
		names = append(names, h.Env.Own(base))
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// protectedTops are the granted directories at whose top something may need protecting.
func protectedTops(d *draft) (tops []string) {
	for _, rule := range d.Rules {
		granted := rule.Effect == policy.Writable && rule.Source != policy.FromTemp
		if granted && !namesFiles(rule.Glob) && !policy.IsDevicePath(rule.Path) && !slices.Contains(tops, rule.Path) {
			tops = append(tops, rule.Path)
		}
	}
	return tops
}

// namesFiles reports a glob such as notes.txt*, which cannot take in its whole directory.
func namesFiles(glob string) bool {
	return !strings.Contains(glob, "/") && strings.IndexAny(glob, "*?[{") > len(".git")
}

// IsProtectedName reports a name that is protected at the top of a writable directory.
func IsProtectedName(name string) bool { return autorun.KindOf(policy.Fold(name)) != autorun.None }

// protectTop protects what other tools run from a writable directory.
func (p *protector) protectTop(top string, git *gitScanner) error {
	at := p.m.Follow(top)
	if at.Err == nil && !at.IsDir() {
		return nil
	}
	entries, err := os.ReadDir(top)
	if err != nil && !at.Absent() {
		return err
	}
	p.protectNames(at, top, entries)
	if err := git.scanEnclosing(top); err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Type() != fs.ModeDir {
			continue
		}
		sub := top + "/" + entry.Name()
		if top == p.d.Workspace {
			p.d.TopDirs = append(p.d.TopDirs, sub)
		}
		switch err := p.m.Lstat(sub + "/.git").Err; {
		case err == nil:
			if err := git.scan(sub, atGrant); err != nil {
				return err
			}
		case !errors.Is(err, fs.ErrNotExist):
			// An earlier run could have closed it to hide a repository.
			p.protect(sub, policy.Unsearchable)
		}
	}
	return nil
}

// protectNames protects, present or not, all that programs load from top, which lists entries.
func (p *protector) protectNames(at realpath.Result, top string, entries []fs.DirEntry) {
	// Only a symlink leads elsewhere, so the listing spares a call for each name.
	var links []string
	for _, entry := range entries {
		if entry.Type() == fs.ModeSymlink {
			links = append(links, policy.Fold(entry.Name()))
		}
	}
	for kind, entry := range autorun.Entries() {
		name, cause := strings.TrimSuffix(top, "/")+"/"+entry.Name, policy.ProtectedFor(kind)
		if len(at.Links) > 0 || slices.Contains(links, entry.Name) {
			p.protect(name, cause)
		} else {
			p.add(name, cause.Reason())
		}
	}
}

// protect protects where name leads, and each symlink on the way.
func (p *protector) protect(name string, cause policy.Cause) realpath.Result {
	return p.protectNamed("", name, cause)
}

// protectNamed is protect for a path that the file pointer names. An earlier
// run can have left such a file, or a symlink, that leads to the user's work.
// The denial then has to say what to remove.
func (p *protector) protectNamed(pointer, name string, cause policy.Cause) realpath.Result {
	at, why := p.m.Follow(name), cause.Reason()
	for _, link := range at.Links {
		if p.add(link, why); p.d.inWritable(link) {
			pointer = cmp.Or(pointer, link)
		}
	}
	target := at.Path
	if pointer != "" {
		noRepository := cause == policy.Repository && path.Base(target) != ".git" && p.m.Lstat(target+"/HEAD").Absent()
		if noRepository && path.Base(pointer) == ".git" && policy.Within(pointer, target) {
			target += "/HEAD" // without which git takes no directory for a repository
		}
		closesGrant := slices.Contains(p.d.writable, target) && !slices.Contains(p.d.userGrants(), target)
		if noRepository || closesGrant {
			why = policy.NamedByPointer.With(asName(strings.TrimPrefix(pointer, p.d.Workspace+"/")))
		}
	}
	p.add(target, why)
	return at
}

// asName quotes a path that could pass for the words around it: a command may
// have chosen it, and a reason becomes part of a question.
func asName(p string) string {
	odd := func(r rune) bool {
		alphanumeric := r <= unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r))
		return !alphanumeric && !strings.ContainsRune("/._-", r)
	}
	if strings.ContainsFunc(p, odd) {
		return strconv.Quote(p)
	}
	return p
}

// add protects a real path.
func (p *protector) add(real string, why policy.Reason) {
	if !p.paths[real] && !policy.IsDevicePath(real) {
		p.paths[real] = true
		p.rules = append(p.rules, policy.Rule{Effect: policy.Protected, Path: real, Why: why})
	}
}
