package resolve

import (
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/internal/gitconfig"
)

// protectSettings protects what the settings of one config file make git run or obey in a
// repository. file is "" for those of the environment.
func (s *gitScanner) protectSettings(file string, settings []gitconfig.Setting, repo repository, depth int) error {
	for _, setting := range settings {
		role, values := setting.Names()
		for _, value := range values {
			base := repo.tree // git runs hooks and most programs there
			switch role {
			case gitconfig.Include:
				base = path.Dir(file)
			case gitconfig.GitDir:
				base = repo.common
			}
			for _, name := range s.files.locate(value, base) {
				if err := s.protectSetting(file, role, name, repo, depth); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (s *gitScanner) protectSetting(file string, role gitconfig.Role, name string, repo repository, depth int) error {
	switch role {
	case gitconfig.Hooks:
		dir := s.protector.protectNamed(file, name, policy.GitRunsIt).Path
		// Husky's hooks are stubs that run the scripts one directory up.
		if husky, ok := strings.CutSuffix(dir, "/.husky/_"); ok {
			s.protector.protect(husky+"/.husky", policy.GitRunsIt)
		}
		return s.protectHooks(dir)
	case gitconfig.Include:
		if depth < maxIncludes {
			s.protector.protectNamed(file, name, policy.GitRunsIt)
			return s.protectConfig(name, repo, depth+1)
		}
	case gitconfig.GitDir:
		if !s.protector.d.Policy.AllowGit { // which is there to let refs change
			s.protector.protect(name, policy.Repository)
		}
	case gitconfig.Template:
		s.protector.protectNamed(file, name, policy.GitRunsIt)
	case gitconfig.Program:
		// Shell text is read by guesswork, and a directory is more likely something to work on.
		if !s.m.Follow(name).IsDir() {
			s.protector.protectNamed(file, name, policy.GitRunsIt)
		}
	}
	return nil
}

// locate returns where a path in git's settings leads: to one place for each installed git, if it starts at the prefix.
func (g *gitFiles) locate(value, base string) (names []string) {
	rest, atPrefix := strings.CutPrefix(value, "%(prefix)/")
	if !atPrefix {
		return []string{hostenv.Absolute(value, base, g.m.home)}
	}
	for _, prefix := range g.prefixes() {
		names = append(names, hostenv.Absolute(rest, prefix, ""))
	}
	return names
}

// prefixes are where a git other than the system's is installed, as by conda or Homebrew.
// Each has a system config of its own.
func (g *gitFiles) prefixes() []string {
	if g.installed != nil {
		return g.installed
	}
	g.installed = []string{}
	add := func(prefix string) {
		if path.IsAbs(prefix) && prefix != "/" && prefix != "/usr" && !slices.Contains(g.installed, prefix) {
			g.installed = append(g.installed, prefix)
		}
	}
	add(g.m.Env.Get("CONDA_PREFIX"))
	for dir := range strings.SplitSeq(g.m.Env.Get("PATH"), ":") {
		dir = path.Clean(dir)
		mayBeOwnPrefix := path.IsAbs(dir) && path.Base(dir) == "bin" && dir != "/bin" && dir != "/usr/bin"
		if mayBeOwnPrefix && g.m.Lstat(dir+"/git").Exists() {
			add(path.Dir(dir))
			add(path.Dir(path.Dir(g.m.Follow(dir + "/git").Path)))
		}
	}
	return g.installed
}

// systemConfigs are the files that may stand in the place of /etc/gitconfig.
func (g *gitFiles) systemConfigs() (configs []string) {
	if file := g.m.Env.Get("GIT_CONFIG_SYSTEM"); path.IsAbs(file) {
		configs = append(configs, file)
	}
	for _, prefix := range g.prefixes() {
		configs = append(configs, prefix+"/etc/gitconfig")
	}
	return configs
}
