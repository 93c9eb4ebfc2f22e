package config

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
)

// ProjectFile is the name of a project's settings.
const ProjectFile = ".sbx.toml"

func (s Sources) environ() hostenv.Env {
	if s.Env == nil {
		return os.Environ()
	}
	return s.Env
}

func hasProxyLogin(e hostenv.Env) bool {
	return slices.ContainsFunc(e, func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		return strings.HasSuffix(strings.ToUpper(name), "_PROXY") && strings.Contains(value, "@")
	})
}

func realWorkspace(name string) (string, error) {
	dir, err := realpath.Existing(name)
	if err != nil {
		return "", fault{fmt.Errorf("find the workspace: %w: name an existing folder with --workspace", err)}
	}
	return dir, nil
}

// found reads a file that sbx came upon, as opposed to one that it was told to read.
func (f *file) found(info fs.FileInfo) (err error) {
	if !info.Mode().IsRegular() {
		// A link could lead to a secret, which an error would then quote.
		return f.on(0).errorf("it is a symlink, a folder or a special file: put a regular file in its place, or remove it")
	}
	if f.raw, _, err = readFile(f.name, info); err != nil {
		return err
	}
	return f.parse()
}

func findUserFile(env hostenv.Env) ([]*file, error) {
	name := env.Own(hostenv.Config, "config.toml")
	if name == "" {
		return nil, nil
	}
	info, err := os.Stat(name)
	// A home that cannot be searched is another user's, as after su.
	if absent(err) || os.IsPermission(err) {
		return nil, nil
	}
	if err != nil {
		return nil, unreadable(name, err)
	}
	f := &file{name: name, role: userFile}
	return []*file{f}, f.found(info)
}

// findProjectFiles returns the files of the workspace and the directories above it,
// outermost first. It stops at nothing that a command could have planted, such
// as a nearer file or a .git, so that no subdirectory escapes its project's rules.
func findProjectFiles(workspace string, env hostenv.Env) (files []*file, _ error) {
	home := filepath.Clean(env.Get("HOME"))
	for dir, up := workspace, ""; ; up += "../" {
		f := &file{name: filepath.Join(dir, ProjectFile), role: projectFile, up: up}
		switch info, err := os.Lstat(f.name); {
		case absent(err), up != "" && (isShared(dir) || isHomeOrAbove(dir, home, workspace)):
		case err != nil:
			return nil, unreadable(f.name, err)
		default:
			if err := f.found(info); err != nil {
				return nil, err
			}
			f.untrusted = !f.isTrusted(env)
			files = slices.Insert(files, 0, f)
		}
		if dir == home {
			return files, nil
		}
		if dir = filepath.Dir(dir); dir == home || dir == filepath.Dir(dir) {
			return files, nil
		}
	}
}

// isHomeOrAbove is for a home whose name has a symlink in it, where the search did not stop.
func isHomeOrAbove(dir, home, workspace string) bool {
	home, err := filepath.EvalSymlinks(home)
	return err == nil && policy.Within(workspace, home) && policy.Within(home, dir)
}

// isShared reports whether dir is one like /tmp, where a file could be anyone's.
func isShared(dir string) bool {
	info, err := os.Stat(dir)
	return err == nil && info.Mode()&fs.ModeSticky != 0 && info.Mode()&0o002 != 0
}

// readNamed reads a file that the user named, which may be a pipe. It returns
// the path to protect, or "" if there is no file behind the name.
func readNamed(name string) (raw []byte, protect string, err error) {
	raw, info, err := readFile(name, nil)
	if err == nil && info.Mode().IsRegular() && !strings.HasPrefix(name, "/dev/fd/") && name != "/dev/stdin" {
		protect, err = realpath.Absolute(name)
	}
	return raw, protect, err
}
