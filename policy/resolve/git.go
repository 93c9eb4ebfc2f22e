package resolve

import (
	"crypto/sha1"
	"crypto/sha256"
	"io/fs"
	"path"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/internal/gitconfig"
	"github.com/sbx/sbx/policy/realpath"
)

// gitScanner finds repositories, and protects all that git would run or obey in them.
type gitScanner struct {
	m         *machine
	files     *gitFiles
	protector *protector
	// seen holds the working trees whose repository has been read.
	seen         map[string]bool
	repositories []repository
}

func newGitScanner(p *protector) *gitScanner {
	return &gitScanner{m: p.m, files: newGitFiles(p.m, p.d), protector: p, seen: map[string]bool{}}
}

// repository is a working tree and its git directories, which differ for a linked worktree.
type repository struct {
	tree, gitDir, common string
	found                origin
	// hashSize is the length of its hashes in bytes.
	hashSize int
}

// origin is how a repository was found. It bounds what AllowGit opens outside
// the granted directories, since an earlier run could have written the way to it.
type origin uint8

const (
	// asSubmodule is named by a file that may name any directory, or lies around another: it opens nothing outside.
	asSubmodule origin = iota
	// atGrant holds a granted directory, or lies directly in one: it opens what is in its own tree.
	atGrant
	// atWorkspace is the workspace's own, whose .git may point anywhere.
	atWorkspace
)

// scanEnclosing protects the repositories that top is, or is part
// of. Their hooks and submodules can lie in top even if their .git does not.
func (s *gitScanner) scanEnclosing(top string) error {
	found := atGrant
	if top == s.m.workspace.Path {
		found = atWorkspace
	}
	for dir := top; dir != "/"; dir = path.Dir(dir) {
		at := s.m.Follow(dir + "/.git")
		// Anyone can leave a .git in /tmp, and git itself would not trust it.
		if at.Err == nil && (dir == top || !s.m.Follow(dir).IsSticky()) {
			if err := s.scan(dir, found); err != nil {
				return err
			}
			// An earlier run may have made the nearest, so those above count too.
			found = asSubmodule
		}
	}
	return nil
}

// scan protects all that git, run in the working tree, would
// execute or take its settings from.
func (s *gitScanner) scan(tree string, found origin) error {
	if s.seen[tree] {
		for i := range s.repositories {
			if repo := &s.repositories[i]; repo.tree == tree {
				repo.found = max(repo.found, found)
			}
		}
		return nil
	}
	s.seen[tree] = true
	gitDir := s.protector.protect(tree+"/.git", policy.Repository)
	if !gitDir.IsDir() {
		target, err := s.files.pointer(gitDir.Path, "gitdir: ")
		if err != nil || target == "" {
			return err
		}
		gitDir = s.protector.protectNamed(tree+"/.git", hostenv.Absolute(target, tree, ""), policy.Repository)
	}
	if s.protector.paths[gitDir.Path+"/HEAD"] && !s.protector.paths[gitDir.Path] {
		return nil // it is no repository, and cannot become one
	}
	common := gitDir
	if target, err := s.files.pointer(gitDir.Path+"/commondir", ""); err != nil {
		return err
	} else if target != "" {
		common = s.protector.protectNamed(gitDir.Path+"/commondir", hostenv.Absolute(target, gitDir.Path, ""), policy.Repository)
	}
	settings, err := s.files.config(common.Path + "/config")
	if err != nil {
		return err
	}
	repo := repository{tree, gitDir.Path, common.Path, found, hashSize(settings)}
	s.repositories = append(s.repositories, repo)
	if err := s.protectHooks(common.Path + "/hooks"); err != nil {
		return err
	}
	for _, config := range append(s.files.userConfigs(), common.Path+"/config", gitDir.Path+"/config.worktree") {
		if err := s.protectConfig(config, repo, 0); err != nil {
			return err
		}
	}
	if err := s.protectSettings("", gitconfig.FromEnvironment(s.m.Env), repo, 0); err != nil {
		return err
	}
	if err := s.protectListedSubmodules(tree); err != nil {
		return err
	}
	return s.protectStoredSubmodules(gitDir.Path + "/modules")
}

func hashSize(settings []gitconfig.Setting) int {
	for _, setting := range settings {
		if setting.Section == "extensions" && setting.Key == "objectformat" && setting.Value == "sha256" {
			return sha256.Size
		}
	}
	return sha1.Size
}

// protectConfig protects a config file, its includes whatever their condition,
// and the hooks and programs that any of them names.
func (s *gitScanner) protectConfig(file string, repo repository, depth int) error {
	s.protectLinked(file)
	settings, err := s.files.config(file)
	if err != nil {
		return err
	}
	return s.protectSettings(file, settings, repo, depth)
}

// protectLinked protects p unless it is a plain part of a repository, which
// has one rule for all of it so that one flag can lift that.
func (s *gitScanner) protectLinked(p string) realpath.Result {
	at := s.m.Follow(p)
	if len(at.Links) > 0 || !s.protector.paths[path.Dir(at.Path)] {
		s.protector.protect(p, policy.GitRunsIt)
	}
	return at
}

func (s *gitScanner) protectHooks(dir string) error {
	entries, err := s.files.list(s.protectLinked(dir))
	for _, entry := range entries {
		if entry.Type() == fs.ModeSymlink {
			s.protector.protect(dir+"/"+entry.Name(), policy.GitRunsIt)
		}
	}
	return err
}

// protectListedSubmodules follows .gitmodules.
func (s *gitScanner) protectListedSubmodules(tree string) error {
	settings, err := s.files.config(tree + "/.gitmodules")
	for _, setting := range settings {
		if setting.Section == "submodule" && setting.Key == "path" && err == nil {
			err = s.protectSubmodule(tree + "/" + setting.Value)
		}
	}
	return err
}

// protectStoredSubmodules follows the repository's own records, since an
// earlier run could have edited .gitmodules.
func (s *gitScanner) protectStoredSubmodules(dir string) error {
	at := s.m.Follow(dir)
	if len(at.Links) > 0 {
		return nil // git makes no such link, and an earlier run could point one at /
	}
	entries, err := s.files.list(at)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		module := dir + "/" + entry.Name()
		settings, err := s.files.config(module + "/config")
		if err == nil && settings == nil {
			err = s.protectStoredSubmodules(module) // a name with a slash in it
		}
		for _, setting := range settings {
			if setting.Section == "core" && setting.Key == "worktree" && err == nil {
				err = s.protectSubmodule(hostenv.Absolute(setting.Value, module, ""))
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
func (s *gitScanner) protectSubmodule(dir string) error {
	s.protector.protect(dir+"/.git", policy.Repository)
	return s.scan(s.m.Follow(dir).Path, asSubmodule)
}
