package gitconfig

import (
	"slices"
	"strings"
	"testing"
)

func TestNamesFindsWhatGitRuns(t *testing.T) {
	for _, c := range []struct{ key, value, want string }{
		{"core.hooksPath", ":(optional).githooks", ".githooks"},
		{"include.path", ":(optional)../more", "../more"},
		{"extensions.refStorage", "files:///refs", "/refs"},
		{"extensions.refStorage", "reftable", ""},
		{"core.fsmonitor", "true", ""},
		{"core.fsmonitor", "tools/fsm", "tools/fsm"},
		{"hook.lint.command", "./lint.sh src/a.c >out/log 2>&1", "./lint.sh"},
		{"hook.lint.command", "eslint src/ && A=b env python3.12 -u check.py README.md", "check.py"},
		{"hook.lint.command", `"$(git rev-parse --show-toplevel)/a b"; $X/c`, "./a b"},
		{"hook.lint.command", `bash -ec 'cd tools && ./lint'`, "tools/./lint"},
		{"hook.lint.command", ".venv/bin/python -m lint", ".venv/bin/python"},
		{"hook.lint.command", "uv run tools/lint.py", "tools/lint.py"},
		{"filter.x.clean", "sed s/a/b/", ""},
		{"filter.x.clean", `perl -pe 'print(1)'`, ""},
		{"gpg.ssh.program", "my tools/sign", "my tools/sign"},
		{"alias.up", "pull origin/main", ""},
		{"alias.up", "!f() { . $HOME/env; tools/up; }; f", "~/env|tools/up"},
		{"credential.https://a.test.helper", "!tools/login", "tools/login"},
		{"remote.o.url", "ext::tools/link %S", "tools/link"},
		{"remote.o.url", "../other", ""},
		{"user.name", "a/b", ""},
	} {
		if _, got := named(c.key, c.value).Names(); strings.Join(got, "|") != c.want {
			t.Errorf("%s = %s names %q, want %q", c.key, c.value, got, c.want)
		}
	}
}

func TestFromEnvironment(t *testing.T) {
	got := FromEnvironment([]string{
		"GIT_CONFIG_VALUE_0=a", "GIT_CONFIG_KEY_0=Hook.x.y.Command", "GIT_CONFIG_PARAMETERS='core.hooksPath'='b c' 'core.pager=d'", "OTHER=f",
	})
	want := []Setting{named("hook.command", "a"), named("core.hookspath", "b c"), named("core.pager", "d")}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
