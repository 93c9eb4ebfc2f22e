package agents

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sbx/sbx/helper/shellrc"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
	"github.com/sbx/sbx/transform"
)

const (
	// systemPath keeps start-up files from running a program of the workspace's.
	systemPath   = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
	loginTimeout = 10 * time.Second
	// envMark parts the variables from what start-up files print.
	envMark = "sbx-environment"
)

// directoryEndings end the names of the variables by which toolchains find themselves.
var directoryEndings = []string{"_HOME", "_ROOT", "_DIR", "_PREFIX", "GOROOT", "GOPATH"}

// LoginEnv returns the environment for a stand-in's shell. In a closed home that shell cannot
// read its start-up files, so they run first in a sandbox of their own: read-only, with no
// network, and with the workspace hidden. Only PATH and toolchains' directories come back.
func (s Shell) LoginEnv(p policy.Policy) hostenv.Env {
	env := hostenv.Env(os.Environ())
	call := shellrc.Parse(append([]string{s.Program}, s.Args...))
	readsFiles := (call.Login || call.Interactive) && len(call.Files(env.Home())) > 0
	if nested := env.Get("SBX_SANDBOX") != ""; nested || !readsFiles || !p.Confines() || !p.ClosesHome() {
		return env
	}
	var found []string
	for _, entry := range s.runStartupFiles(call, p, env) {
		name, value, _ := strings.Cut(entry, "=")
		if name == "PATH" {
			found = append(found, "PATH="+joinPaths(value, env.Get("PATH")))
		} else if _, isSet := env.Lookup(name); !isSet && namesToolchain(name, value) {
			found = append(found, entry)
		}
	}
	return env.With(found...)
}

// runStartupFiles returns the variables that they leave, or none if they fail.
func (s Shell) runStartupFiles(call shellrc.Call, p policy.Policy, env hostenv.Env) []string {
	self, err := os.Executable()
	workspace, dirErr := realpath.Existing(s.Workspace)
	if err != nil || dirErr != nil || policy.Within(realpath.Of(env.Home()), workspace) {
		return nil
	}
	options := "-"
	if call.Login {
		options += "l"
	}
	if call.Interactive {
		options += "i"
	}
	spec := transform.CommandSpec{
		Program: s.Program, Args: []string{options + "c", `printf '\0` + envMark + `\0'; exec /usr/bin/env -0`},
		Dir: env.Home(), Env: env.With("PATH=" + systemPath), Timeout: loginTimeout,
	}
	only := policy.Policy{Mode: policy.ReadOnly, OpenHome: true, DenyRead: append(slices.Clip(p.DenyRead), "."), Waive: p.Waive}
	probe, err := transform.Manager{Launcher: transform.External(self)}.Transform(spec, only, workspace)
	if err != nil {
		return nil
	}
	cmd := probe.Command(context.Background())
	detach(cmd)
	out, _ := cmd.Output() // the shell starts without them, and says which tool it misses
	_, variables, _ := bytes.Cut(out, []byte("\x00"+envMark+"\x00"))
	// Those that the sandbox itself has set lead to its scratch directory, which has gone.
	return strings.Split(string(variables), "\x00")
}

func namesToolchain(name, value string) bool {
	movesSandbox := strings.HasPrefix(name, "XDG_") || strings.HasPrefix(name, "SBX_")
	hasEnding := slices.ContainsFunc(directoryEndings, func(ending string) bool { return strings.HasSuffix(name, ending) })
	return hasEnding && !movesSandbox && filepath.IsAbs(value) && realpath.Exists(value)
}

// joinPaths puts what start-up files have added before the caller's PATH, and the system's directories after it.
func joinPaths(login, callers string) string {
	system := filepath.SplitList(systemPath + ":/usr/local/sbin:/usr/local/games:/usr/games")
	var first, last []string
	for _, dir := range filepath.SplitList(login) {
		if !slices.Contains(system, dir) {
			first = append(first, dir)
		} else if !slices.Contains(filepath.SplitList(callers), dir) {
			last = append(last, dir)
		}
	}
	return strings.Join(slices.Concat(first, filepath.SplitList(callers), last), ":")
}

// Snapshot returns the file of functions and aliases that Claude Code has each command load, if text names one.
func Snapshot(text string) []string {
	env := hostenv.Env(os.Environ())
	dir := env.Home() + "/.claude/shell-snapshots/"
	if moved := env.Get("CLAUDE_CONFIG_DIR"); filepath.IsAbs(moved) {
		dir = filepath.Join(moved, "shell-snapshots") + "/"
	}
	_, name, found := strings.Cut(text, dir+"snapshot-")
	name = "snapshot-" + name[:strings.IndexAny(name+" ", " \t\n'\"`;&|<>()/*?[{")]
	if !found || !realpath.Lstat(dir+name).IsFile() {
		return nil
	}
	return []string{dir + name}
}
