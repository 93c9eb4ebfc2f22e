package sbxtest

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sbx/sbx/helper/internal/scratch"
)

// Canary is the content of a fixture's fake secret.
const Canary = "CANARY\n"

const (
	outsideTemp = "/var/tmp" // the sandbox cannot write here
	insideTemp  = "/tmp"
)

// Layout says which of a fixture's directories lie under the writable /tmp.
type Layout uint8

const (
	// Apart keeps the home and the workspace out of /tmp.
	Apart Layout = iota
	// WorkspaceInTemp puts protected paths inside a temp directory.
	WorkspaceInTemp
	// HomeInTemp puts hidden paths inside a temp directory.
	HomeInTemp
)

// Fixture is a set of directories that one user owns. Its paths hold no symlink.
type Fixture struct {
	User User
	// Home holds .ssh/id_test, whose content is Canary.
	Home string
	// Workspace holds an empty git repository.
	Workspace string
	// Outside holds the file f, and is never writable by default.
	Outside string
	// Temp is an empty directory under /tmp.
	Temp string

	t     testing.TB
	roots []string
}

// New makes a fixture that is removed when the test ends.
func New(t testing.TB, user User, layout Layout) *Fixture {
	t.Helper()
	f := &Fixture{User: user, t: t}
	t.Cleanup(f.Remove)
	for _, parent := range []string{outsideTemp, insideTemp} {
		root, err := publicDir(parent)
		f.check(err)
		f.roots = append(f.roots, root)
		f.own(root)
	}
	apart, temp := f.roots[0], f.roots[1]
	f.Home, f.Workspace, f.Outside, f.Temp = apart+"/home", apart+"/ws", apart+"/out", temp+"/temp"
	switch layout {
	case WorkspaceInTemp:
		f.Workspace = temp + "/ws"
	case HomeInTemp:
		f.Home = temp + "/home"
	case Apart:
	}
	f.Mkdir(f.Temp)
	f.WriteFile(f.Home+"/.ssh/id_test", Canary)
	f.WriteFile(f.Outside+"/f", "outside\n")
	f.WriteFile(f.Workspace+"/.git/HEAD", "ref: refs/heads/main\n")
	f.WriteFile(f.Workspace+"/.git/config", "[core]\n\trepositoryformatversion = 0\n")
	for _, name := range []string{"hooks", "objects", "refs"} {
		f.Mkdir(f.Workspace + "/.git/" + name)
	}
	return f
}

// Mkdir makes a directory and its missing parents, for the fixture's user.
func (f *Fixture) Mkdir(path string) {
	f.t.Helper()
	if _, err := os.Lstat(path); err == nil {
		return
	}
	f.Mkdir(filepath.Dir(path))
	f.check(os.Mkdir(path, 0o755))
	f.own(path)
}

// WriteFile makes a file and its missing parents, for the fixture's user.
func (f *Fixture) WriteFile(path, content string) {
	f.t.Helper()
	f.Mkdir(filepath.Dir(path))
	f.check(os.WriteFile(path, []byte(content), 0o644))
	f.own(path)
}

// Symlink makes a link at path, and its missing parents, for the fixture's user.
func (f *Fixture) Symlink(target, path string) {
	f.t.Helper()
	f.Mkdir(filepath.Dir(path))
	f.check(os.Symlink(target, path))
	f.own(path)
}

// Command prepares a program to run unconfined, as the fixture's user, in the
// workspace, with only PATH and the fake HOME in its environment.
func (f *Fixture) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(f.t.Context(), program, args...)
	cmd.Dir = f.Workspace
	cmd.Env = append([]string{"HOME=" + f.Home, "PATH=" + os.Getenv("PATH")}, raceEnv(f)...)
	cmd.SysProcAttr = f.User.SysProcAttr()
	return cmd
}

// Sbx is Command for the built sbx.
func (f *Fixture) Sbx(args ...string) *exec.Cmd {
	f.t.Helper()
	return f.Command(Binary(f.t), args...)
}

// Remove deletes the fixture before the test ends, whatever modes it was given.
func (f *Fixture) Remove() {
	for _, root := range f.roots {
		if err := scratch.Remove(root); err != nil {
			f.t.Errorf("remove the fixture: %v", err)
		}
	}
	f.roots = nil
}

func (f *Fixture) own(path string) {
	f.t.Helper()
	if f.User.UID != os.Getuid() {
		f.check(os.Lchown(path, f.User.UID, f.User.GID))
	}
}

func (f *Fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatalf("make the fixture: %v", err)
	}
}

// publicDir makes a new directory that every user can enter. Its name has a fixed
// length, so that limits on paths fall alike in any two fixtures.
func publicDir(parent string) (string, error) {
	parent, err := filepath.EvalSymlinks(parent)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(parent, "sbxtest-"+rand.Text()[:12])
	if err := os.Mkdir(dir, 0o700); err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, 0o755)
}
