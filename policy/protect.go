package policy

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// protectDefaults adds the default protected paths.
func (b *builder) protectDefaults() error {
	if b.inRoot("/") {
		for _, dir := range kernelFolders {
			b.add(Rule{Effect: Protected, Path: dir, Why: "the kernel's folders are read-only"})
		}
	}
	if b.Policy.Name() != WorkspaceWrite || b.Policy.Waives(Protect) && !b.Policy.AllowGit {
		return nil
	}
	for _, link := range b.hiddenLinks {
		b.protectPath(link, "it leads to a hidden path")
	}
	if b.host.Self != "" {
		b.protect(b.host.Self, whyOwn)
		b.protect(serverBeside(b.host.Self), whyOwn)
	}
	for _, file := range append([]string{b.Policy.Audit}, b.Policy.Settings...) {
		if file != "" {
			b.protect(absolute(file, b.Workspace, b.home), whyOwn)
		}
	}
	for _, own := range ownFolders {
		if dir := b.ownFolder(own.variable, own.inHome); dir != "" {
			b.protect(dir, whyOwn)
		}
	}
	var tops []string
	for _, rule := range b.Rules {
		if rule.Effect == Writable && rule.Source != FromTemp && !namesFiles(rule.Glob) && !b.isDevice(rule.Path) && !slices.Contains(tops, rule.Path) {
			tops = append(tops, rule.Path)
		}
	}
	for _, top := range tops {
		if err := b.protectTop(top); err != nil {
			return fmt.Errorf("cannot keep the guarantee protect in %q: %w: repair it, or use --waive protect", top, err)
		}
	}
	if b.Policy.AllowGit {
		b.openRepositories()
	}
	for _, rule := range b.kept {
		// A repository elsewhere is read-only anyway, but its rule names the flag.
		if (b.inRoot(rule.Path) || rule.Why == whyRepository) && !b.Policy.Waives(Protect) {
			b.add(rule)
		}
	}
	return nil
}

// namesFiles reports a glob such as notes.txt*, which cannot take in its whole folder.
func namesFiles(glob string) bool {
	return !strings.Contains(glob, "/") && strings.IndexAny(glob, "*?[{") > len(".git")
}

// protectTop protects what other tools run from a writable folder.
func (b *builder) protectTop(top string) error {
	at := b.trace(top)
	if at.err == nil && !at.isDir() {
		return nil
	}
	for _, list := range protectedAtTop {
		for _, name := range list.paths {
			b.protect(top+"/"+name, list.why)
		}
	}
	if err := b.protectEnclosingRepository(top); err != nil || at.absent() {
		return err
	}
	entries, err := b.readDir(top)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Type() != fs.ModeDir {
			continue
		}
		sub := top + "/" + entry.Name()
		if top == b.Workspace {
			b.Folders = append(b.Folders, sub)
		}
		switch err := b.lstat(sub + "/.git").err; {
		case err == nil:
			if err := b.protectRepository(sub, atGrant); err != nil {
				return err
			}
		case !errors.Is(err, fs.ErrNotExist):
			// An earlier run could have closed it to hide a repository.
			b.protect(sub, "it cannot be searched for a repository")
		}
	}
	return nil
}

// protect protects where p leads, and each symlink on the way.
func (b *builder) protect(p, why string) trail { return b.protectNamed("", p, why) }

// protectNamed is protect for a path that the file pointer names. An earlier
// run can have left such a file, or a symlink, that leads to the user's work.
// The denial then has to say what to remove.
func (b *builder) protectNamed(pointer, p, why string) trail {
	at := b.trace(p)
	for _, link := range at.links {
		if b.protectPath(link, why); b.inRoot(link) {
			pointer = cmp.Or(pointer, link)
		}
	}
	target := at.path
	noRepository := why == whyRepository && pointer != "" && path.Base(target) != ".git" && b.lstat(target+"/HEAD").absent()
	if noRepository && path.Base(pointer) == ".git" && Within(pointer, target) {
		target += "/HEAD" // without which git takes no folder for a repository
	}
	if noRepository || pointer != "" && slices.Contains(b.roots, target) && !slices.Contains(b.userGrants(), target) {
		why = asName(strings.TrimPrefix(pointer, b.Workspace+"/")) + " leads there: remove that if it is not yours"
	}
	b.protectPath(target, why)
	return at
}

// asName quotes a path that could pass for the words around it: a command may
// have chosen it, and a reason becomes part of a question.
func asName(p string) string {
	odd := func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("/._-", r)
	}
	if strings.ContainsFunc(p, odd) {
		return strconv.Quote(p)
	}
	return p
}

func (b *builder) protectPath(p, why string) {
	if !b.protected[p] && !b.isDevice(p) {
		b.protected[p] = true
		b.kept = append(b.kept, Rule{Effect: Protected, Path: p, Why: why, folded: Fold(p)})
	}
}
