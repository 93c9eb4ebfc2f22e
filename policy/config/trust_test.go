//go:build unix

package config

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sbx/sbx/policy"
)

func TestWhatWidensNeedsTrust(t *testing.T) {
	const user = "policy = 'workspace-write'\nhide_home = true\n" +
		"timeout = '1m'\ncpu_time = '1m'\nmemory = '1G'\nfile_size = '1G'\npids = 9\nstrict_env = true\ncpus = 1\naudit = '~/log'\n"
	widening := texts(
		"profile = 'claude'", "waive = ['protect']", "audit = 'log'", "ask = true", "quiet = true", "ask_timeout = '1h'",
		"write = ['~']", "read = ['~/.ssh']", "hide_home = false", "strict_env = false",
		"allow_git = true", "allow_gpu = true", "net = true", "allow_host = ['a.test']", "allow_port = [22]",
		"allow_localhost = true", "allow_socket = ['/run']", "env = ['TOKEN']", "env = ['TMPDIR=/']", "env_file = ['~/env']",
		"credentials = { TOKEN = ['a.test'] }", "services = [{ name = 'a', command = 'b', port = 1 }]",
		"undo = false", "undo_size = '1B'", "undo_age = '1s'",
		"timeout = '2m'", "timeout = '0'", "cpu_time = '2m'", "memory = '2G'", "file_size = '0'", "pids = 10", "cpus = 0",
	)
	for _, line := range widening {
		f := newFixture(t)
		f.user(user)
		f.write("env", "A=b")
		without := f.load().Policy
		without.Settings = nil
		f.project(line)
		if name, _, _ := strings.Cut(line, " "); !strings.Contains(f.want(without).Notice, "left out: "+name) {
			t.Errorf("%s: the notice does not name the key", line)
		}
		f.trust()
		c := f.load()
		if c.Policy.Settings = nil; reflect.DeepEqual(c.Policy, without) || c.Notice != "" {
			t.Errorf("%s: trust changed nothing, or left the notice %q", line, c.Notice)
		}
	}
	for _, k := range keys {
		tried := slices.ContainsFunc(widening, func(line string) bool { return strings.HasPrefix(line, k.name+" ") })
		if !tried && !slices.Contains(texts("policy", "workspace", "roots", "ask_command", "deny_command", "deny_read", "deny_write", "mask"), k.name) {
			t.Errorf("%s is not tried", k.name)
		}
	}
}

func TestProjectAgainstOtherSources(t *testing.T) {
	type P = policy.Policy
	minute := policy.Limits{Timeout: time.Minute}
	for name, c := range map[string]struct {
		user, project, profile string
		trusted                bool
		flags, want            P
	}{
		"a wider mode":       {project: "policy = 'full-access'"},
		"an outer sandbox":   {project: "policy = 'external-sandbox'"},
		"a trusted mode":     {project: "policy = 'full-access'", trusted: true, want: P{Mode: policy.FullAccess}},
		"the default mode":   {user: "policy = 'read-only'", project: "policy = 'workspace-write'", want: P{Mode: policy.ReadOnly}},
		"a narrower mode":    {user: "write = ['~/a']", project: "policy = 'read-only'", want: P{Mode: policy.ReadOnly}},
		"a lower limit":      {user: "timeout = '1h'", project: "timeout = '1m'", want: P{Limits: minute}},
		"a flag wins":        {project: "timeout = '1s'", flags: P{Limits: minute}, want: P{Limits: minute}},
		"a profile does not": {project: "policy = 'read-only'", profile: "privileged", want: P{Mode: policy.ReadOnly}},
		"nor once trusted":   {project: "policy = 'read-only'", profile: "privileged", trusted: true, want: P{Mode: policy.ReadOnly}},
		"a profile's hosts":  {user: "profiles.p.allow_host = ['a.test']", project: "net = false", profile: "p", trusted: true},
		"a profile narrows":  {project: "net = true", profile: "hardened", trusted: true, want: P{Mode: policy.ReadOnly, StrictEnv: true, HideHome: true}},
		"a narrow profile":   {user: "write = ['~/a']\nallow_port = [1]", project: "profile = 'hardened'", want: P{Mode: policy.ReadOnly, StrictEnv: true, HideHome: true}},
		"a chosen profile":   {project: "profile = 'hardened'", profile: "standard", want: P{Mode: policy.WorkspaceWrite}},
		"the user's profile": {user: "[profiles.p]", project: "profiles.p.net = true", profile: "p"},
		"its own exception":  {user: "deny_read = ['a']", project: "deny_read = ['*.b', '!a.b']", want: P{DenyRead: texts("*.b", "!a.b", "a")}},
		"a flag's glob":      {project: "deny_read = ['*.b', '!a.b']", flags: P{DenyRead: texts("a.*")}, want: P{DenyRead: texts("*.b", "!a.b", "a.*")}},
		"an idle exception":  {user: "deny_read = ['*.b']", project: "deny_read = ['c', '!a.b']", want: P{DenyRead: texts("c", "!a.b", "*.b")}},
		"a flag's exception": {project: "deny_read = ['*.b']", flags: P{DenyRead: texts("!a.b")}, want: P{DenyRead: texts("*.b", "!a.b")}},
		"a user's exception": {user: "deny_read = ['a.*', '!a.b']", project: "deny_read = ['*.b']", want: P{DenyRead: texts("a.*", "!a.b", "*.b")}},
		"a trusted one":      {user: "deny_read = ['*.b']", project: "deny_read = ['!a.b']", trusted: true, want: P{DenyRead: texts("*.b", "!a.b")}},
		"hosts for open net": {user: "net = true", project: "allow_host = ['a.test']", want: P{Net: true, AllowHosts: texts("a.test")}},
		"hosts beside hosts": {
			user: "net = true", project: "allow_host = ['a.test']",
			flags: P{AllowHosts: texts("b.test")}, want: P{Net: true, AllowHosts: texts("b.test")},
		},
		"no net but a flag's": {
			user: "allow_host = ['a.test']", project: "net = false",
			flags: P{AllowHosts: texts("b.test")}, want: P{AllowHosts: texts("b.test")},
		},
		"an ended credential stays unseen": {user: "env = ['T']\ncredentials.T = ['a.test']", project: "net = false", want: P{Env: texts("T", "T=")}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.user(c.user)
			f.project(c.project)
			if f.Profile, f.Flags = c.profile, c.flags; c.trusted {
				f.trust()
			}
			f.want(c.want)
		})
	}
}

func TestTrustIsForOnePathAndContent(t *testing.T) {
	f := newFixture(t)
	f.project("net = true")
	f.trust()
	f.want(policy.Policy{Net: true})

	other := *f
	other.Workspace = filepath.Dir(f.write("copy/"+ProjectFile, "net = true"))
	other.want(policy.Policy{})

	f.project("net = true ")
	f.want(policy.Policy{})

	// What was shown is what is trusted.
	shown, err := FindProject(f.Sources)
	f.must(err)
	f.project("net = true\nallow_git = true")
	f.must(shown.Trust())
	f.want(policy.Policy{})

	f.trust()
	f.want(policy.Policy{Net: true, AllowGit: true})
	record, err := os.ReadFile(shown.record)
	f.must(err)
	f.must(os.WriteFile(shown.record, []byte(strings.Replace(string(record), "version = 1", "version = 2", 1)), 0o600))
	f.want(policy.Policy{})
}

func TestASubfolderKeepsItsProjectsRules(t *testing.T) {
	f := newFixture(t)
	f.project("deny_read = ['**/.env', '!a/.env']\nwrite = ['out']")
	top := f.Workspace
	f.Workspace = filepath.Dir(f.write("project/a/b/.git", ""))
	f.want(policy.Policy{DenyRead: texts("../../**/.env", "!../../a/.env")})

	f.Workspace = top
	f.trust()
	f.Workspace = filepath.Dir(f.write("project/a/"+ProjectFile, "deny_read = ['!**']\nnet = true"))
	c := f.want(policy.Policy{DenyRead: texts("!**", "../**/.env", "!../a/.env"), Write: texts("../out")})
	if !slices.Equal(c.Policy.Settings, texts("../.sbx.toml", ".sbx.toml")) {
		t.Errorf("settings = %q", c.Policy.Settings)
	}
}

func TestAFileInASharedFolderIsNoProjects(t *testing.T) {
	f := newFixture(t)
	shared := filepath.Dir(f.write("tmp/"+ProjectFile, "pids = 1"))
	f.Workspace = filepath.Dir(f.write("tmp/work/a", ""))
	f.want(policy.Policy{Limits: policy.Limits{Pids: 1}})
	f.must(os.Chmod(shared, 0o777|os.ModeSticky))
	f.want(policy.Policy{})
}

func TestAProjectFileMustBeRegular(t *testing.T) {
	f := newFixture(t)
	name, secret := f.Workspace+"/"+ProjectFile, f.write("secret", "CANARY = 1")
	for _, err := range []func() error{
		func() error { return os.Symlink(secret, name) },
		func() error { return syscall.Mkfifo(name, 0o600) },
		func() error { return os.Mkdir(name, 0o700) },
	} {
		f.must(err())
		if _, err := Load(f.Sources); err == nil || !strings.Contains(err.Error(), "put a regular file") {
			t.Errorf("got %v", err)
		}
		f.must(os.Remove(name))
	}
}

func TestTheSearchStopsBelowALinkedHome(t *testing.T) {
	f := newFixture(t)
	f.write(ProjectFile, "pids = 1")
	f.project("cpus = 1")
	f.Workspace = filepath.Dir(f.write("project/a/b", ""))
	link := t.TempDir() + "/home"
	f.must(os.Symlink(f.home, link))
	f.Env = []string{"HOME=" + link}
	f.want(policy.Policy{Limits: policy.Limits{CPUs: 1}})
}
