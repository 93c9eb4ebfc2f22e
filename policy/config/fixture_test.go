//go:build unix

package config

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/sbx/sbx/policy"
)

// fixture is a fake home with a project in it.
type fixture struct {
	testing.TB
	Sources
	home string
}

func newFixture(t testing.TB) *fixture {
	home, err := filepath.EvalSymlinks(t.TempDir())
	f := &fixture{t, Sources{Workspace: home + "/project", Env: []string{"HOME=" + home}}, home}
	f.must(err)
	f.must(os.Mkdir(f.Workspace, 0o755))
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) write(name, text string) string {
	f.Helper()
	name = filepath.Join(f.home, name)
	f.must(os.MkdirAll(filepath.Dir(name), 0o755))
	f.must(os.WriteFile(name, []byte(text), 0o644))
	return name
}

func (f *fixture) user(text string) string    { return f.write(".config/sbx/config.toml", text) }
func (f *fixture) project(text string) string { return f.write("project/"+ProjectFile, text) }
func (f *fixture) named(text string)          { f.File = f.write("named.toml", text) }

func (f *fixture) trust() {
	f.Helper()
	p, err := FindProject(f.Sources)
	f.must(err)
	f.must(p.Trust())
}

func (f *fixture) load() *Config {
	f.Helper()
	c, err := Load(f.Sources)
	f.must(err)
	return c
}

// want compares all of the policy but its Settings.
func (f *fixture) want(want policy.Policy) *Config {
	f.Helper()
	c := f.load()
	got := c.Policy
	if got.Settings = nil; !reflect.DeepEqual(got, want) {
		f.Fatalf("got\n%+v\nwant\n%+v", got, want)
	}
	return c
}

func texts(all ...string) []string { return all }
