package resolve

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/sbx/sbx/policy/internal/gitconfig"
	"github.com/sbx/sbx/policy/mask"
	"github.com/sbx/sbx/policy/realpath"
)

const (
	maxGitFile  = 1 << 20 // bytes of a config, .gitmodules or .git file
	maxIncludes = 10      // git's own bound on nested includes
	maxGitReads = 10_000  // files and directories read for one run
)

// gitFiles reads git's settings within bounds, since a command may have written them.
type gitFiles struct {
	m *machine
	// writable reports a path that a command may have closed on purpose.
	writable func(string) bool
	configs  map[string][]gitconfig.Setting
	reads    int
	// withToken has those of configs that hold a token.
	withToken map[string]bool
	// installed is what prefixes has found, once it has looked.
	installed []string
}

func newGitFiles(m *machine, d *draft) *gitFiles {
	return &gitFiles{m: m, writable: d.inWritable, configs: map[string][]gitconfig.Setting{}, withToken: map[string]bool{}}
}

// userConfigs are the files that git reads in every repository. See git-config(1), FILES.
func (g *gitFiles) userConfigs() []string {
	configs := append(g.systemConfigs(), "/etc/gitconfig")
	if home := g.m.home; home != "" {
		configs = append(configs, home+"/.gitconfig", home+"/.config/git/config")
	}
	if dir := g.m.Env.Get("XDG_CONFIG_HOME"); path.IsAbs(dir) {
		configs = append(configs, dir+"/git/config")
	}
	if file := g.m.Env.Get("GIT_CONFIG_GLOBAL"); path.IsAbs(file) {
		configs = append(configs, file)
	}
	return configs
}

func (g *gitFiles) list(dir realpath.Result) ([]fs.DirEntry, error) {
	if !dir.IsDir() {
		return nil, nil
	}
	if err := g.countRead(); err != nil {
		return nil, err
	}
	return os.ReadDir(dir.Path)
}

func (g *gitFiles) countRead() error {
	if g.reads++; g.reads > maxGitReads {
		return fmt.Errorf("its repositories have more than %d settings files", maxGitReads)
	}
	return nil
}

// pointer returns the path in a one-line file such as a .git file, or "".
func (g *gitFiles) pointer(file, prefix string) (string, error) {
	text, err := g.read(file)
	target, ok := strings.CutPrefix(strings.TrimRight(text, "\r\n"), prefix)
	if !ok {
		return "", err
	}
	return target, err
}

func (g *gitFiles) config(file string) ([]gitconfig.Setting, error) {
	if settings, ok := g.configs[file]; ok {
		// Includes that repeat multiply, even if each is read once.
		if settings == nil {
			return nil, nil
		}
		return settings, g.countRead()
	}
	text, err := g.read(file)
	settings := gitconfig.Parse(text)
	g.configs[file], g.withToken[file] = settings, mask.GitConfig(text) != text
	return settings, err
}

// read returns "" for what git could not use either.
func (g *gitFiles) read(file string) (string, error) {
	at := g.m.Follow(file)
	if !at.IsFile() {
		return "", nil
	}
	if err := g.countRead(); err != nil {
		return "", err
	}
	text, err := realpath.ReadFile(at.Path, maxGitFile+1)
	if errors.Is(err, fs.ErrPermission) && !g.writable(at.Path) {
		return "", nil
	} else if len(text) > maxGitFile {
		return "", fmt.Errorf("%q is larger than 1 MiB", file)
	}
	return text, err
}
