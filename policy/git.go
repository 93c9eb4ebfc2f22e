package policy

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/sbx/sbx/policy/internal/gitconfig"
)

const (
	maxGitFile   = 1 << 20 // bytes of a config, .gitmodules or .git file
	maxIncludes  = 10      // git's own bound on nested includes
	maxGitReads  = 10_000  // files and folders read for one run
	whyGitRunsIt = "git runs what it holds"
)

// protectEnclosingRepository protects the repositories that top is, or is part
// of. Their hooks and submodules can lie in top even if their .git does not.
func (b *builder) protectEnclosingRepository(top string) error {
	found := atGrant
	if top == b.Workspace {
		found = atWorkspace
	}
	for dir := top; dir != "/"; dir = path.Dir(dir) {
		at := b.trace(dir + "/.git")
		// Anyone can leave a .git in /tmp, and git itself would not trust it.
		if at.err == nil && (dir == top || !isSticky(b.trace(dir))) {
			if err := b.protectRepository(dir, found); err != nil {
				return err
			}
			// An earlier run may have made the nearest, so those above count too.
			found = asSubmodule
		}
	}
	return nil
}

// protectRepository protects all that git, run in the working tree, would
// execute or take its settings from.
func (b *builder) protectRepository(tree string, found origin) error {
	if b.seen[tree] {
		for i := range b.repositories {
			if repo := &b.repositories[i]; repo.tree == tree {
				repo.found = max(repo.found, found)
			}
		}
		return nil
	}
	b.seen[tree] = true
	gitDir := b.protect(tree+"/.git", whyRepository)
	if !gitDir.isDir() {
		target, err := b.readPointer(gitDir.path, "gitdir: ")
		if err != nil || target == "" {
			return err
		}
		gitDir = b.protectNamed(tree+"/.git", absolute(target, tree, ""), whyRepository)
	}
	if b.protected[gitDir.path+"/HEAD"] && !b.protected[gitDir.path] {
		return nil // it is no repository, and cannot become one
	}
	common := gitDir
	if target, err := b.readPointer(gitDir.path+"/commondir", ""); err != nil {
		return err
	} else if target != "" {
		common = b.protectNamed(gitDir.path+"/commondir", absolute(target, gitDir.path, ""), whyRepository)
	}
	b.repositories = append(b.repositories, repository{tree, gitDir.path, common.path, found})
	if err := b.protectHooks(common.path + "/hooks"); err != nil {
		return err
	}
	for _, config := range append(b.userGitConfigs(), common.path+"/config", gitDir.path+"/config.worktree") {
		if err := b.protectConfig(config, tree, 0); err != nil {
			return err
		}
	}
	if err := b.protectListedSubmodules(tree); err != nil {
		return err
	}
	return b.protectStoredSubmodules(gitDir.path + "/modules")
}

func (b *builder) userGitConfigs() []string {
	configs := []string{"/etc/gitconfig"}
	if b.home != "" {
		configs = append(configs, b.home+"/.gitconfig", b.home+"/.config/git/config")
	}
	if dir := b.env.get("XDG_CONFIG_HOME"); path.IsAbs(dir) {
		configs = append(configs, dir+"/git/config")
	}
	if file := b.env.get("GIT_CONFIG_GLOBAL"); path.IsAbs(file) {
		configs = append(configs, file)
	}
	return configs
}

// protectConfig protects a config file, its includes whatever their condition,
// and the hooks folder that any of them names.
func (b *builder) protectConfig(file, tree string, depth int) error {
	b.protectLinked(file)
	settings, err := b.readConfig(file)
	if err != nil {
		return err
	}
	for _, s := range settings {
		switch {
		case s.Value == "":
		case s.Section == "core" && s.Key == "hookspath":
			dir := b.protectNamed(file, absolute(s.Value, tree, b.home), whyGitRunsIt).path
			// Husky's hooks are stubs that run the scripts one folder up.
			if husky, ok := strings.CutSuffix(dir, "/.husky/_"); ok {
				b.protect(husky+"/.husky", whyGitRunsIt)
			}
			err = b.protectHooks(dir)
		case s.IsInclude() && depth < maxIncludes:
			included := absolute(s.Value, path.Dir(file), b.home)
			b.protectNamed(file, included, whyGitRunsIt)
			err = b.protectConfig(included, tree, depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// protectLinked protects p unless it is a plain part of a repository, which
// has one rule for all of it so that one flag can lift that.
func (b *builder) protectLinked(p string) trail {
	at := b.trace(p)
	if len(at.links) > 0 || !b.protected[path.Dir(at.path)] {
		b.protect(p, whyGitRunsIt)
	}
	return at
}

func (b *builder) protectHooks(dir string) error {
	entries, err := b.list(b.protectLinked(dir))
	for _, entry := range entries {
		if entry.Type() == fs.ModeSymlink {
			b.protect(dir+"/"+entry.Name(), whyGitRunsIt)
		}
	}
	return err
}

// protectListedSubmodules follows .gitmodules.
func (b *builder) protectListedSubmodules(tree string) error {
	settings, err := b.readConfig(tree + "/.gitmodules")
	for _, s := range settings {
		if s.Section == "submodule" && s.Key == "path" && err == nil {
			err = b.protectSubmodule(tree + "/" + s.Value)
		}
	}
	return err
}

// protectStoredSubmodules follows the repository's own records, since an
// earlier run could have edited .gitmodules.
func (b *builder) protectStoredSubmodules(dir string) error {
	at := b.trace(dir)
	if len(at.links) > 0 {
		return nil // git makes no such link, and an earlier run could point one at /
	}
	entries, err := b.list(at)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		module := dir + "/" + entry.Name()
		settings, err := b.readConfig(module + "/config")
		if err == nil && settings == nil {
			err = b.protectStoredSubmodules(module) // a name with a slash in it
		}
		for _, s := range settings {
			if s.Section == "core" && s.Key == "worktree" && err == nil {
				err = b.protectSubmodule(absolute(s.Value, module, ""))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// protectSubmodule covers one that is not checked out, too: git would enter a
// repository that appeared there.
func (b *builder) protectSubmodule(dir string) error {
	b.protect(dir+"/.git", whyRepository)
	return b.protectRepository(b.trace(dir).path, asSubmodule)
}

func (b *builder) list(dir trail) ([]fs.DirEntry, error) {
	if !dir.isDir() {
		return nil, nil
	}
	if err := b.countRead(); err != nil {
		return nil, err
	}
	return b.readDir(dir.path)
}

func (b *builder) countRead() error {
	if b.gitReads++; b.gitReads > maxGitReads {
		return fmt.Errorf("its repositories have more than %d settings files", maxGitReads)
	}
	return nil
}

func (b *builder) readPointer(file, prefix string) (string, error) {
	text, err := b.readGitFile(file)
	target, ok := strings.CutPrefix(strings.TrimRight(text, "\r\n"), prefix)
	if !ok {
		return "", err
	}
	return target, err
}

func (b *builder) readConfig(file string) ([]gitconfig.Setting, error) {
	if settings, ok := b.configs[file]; ok {
		// Includes that repeat multiply, even if each is read once.
		if settings == nil {
			return nil, nil
		}
		return settings, b.countRead()
	}
	text, err := b.readGitFile(file)
	settings := gitconfig.Parse(text)
	b.configs[file] = settings
	return settings, err
}

// readGitFile returns "" for what git could not use either.
func (b *builder) readGitFile(file string) (string, error) {
	at := b.trace(file)
	if at.err != nil || !at.mode.IsRegular() {
		return "", nil
	}
	if err := b.countRead(); err != nil {
		return "", err
	}
	text, err := b.readFile(at.path, maxGitFile+1)
	if errors.Is(err, fs.ErrPermission) && !b.inRoot(at.path) {
		return "", nil
	} else if len(text) > maxGitFile {
		return "", fmt.Errorf("%q is larger than 1 MiB", file)
	}
	return text, err
}
