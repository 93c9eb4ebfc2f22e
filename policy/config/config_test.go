//go:build unix

package config

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/sbx/sbx/policy"
)

const everyKey = `policy = "workspace-write"
waive = ["metadata"]
audit = "log"
ask = true
ask_timeout = "1m"
ask_command = ["rm *"]
deny_command = ["git push*"]
write = ["~/out"]
read = ["~/.npmrc"]
deny_write = ["vendor"]
deny_read = [
  "**/.env.*", # a comment
  "!**/.env.example",
]
hide_home = true
allow_git = true
allow_gpu = true
roots = ["~"]
net = true
allow_host = ["a.test"]
allow_port = [5_432]
allow_localhost = true
allow_socket = ["@bus"]
env = ["A=b"]
timeout = "30s"
cpu_time = "1m"
memory = "1.5G"
file_size = "10 MiB"
pids = 64
cpus = 2

[[services]]
name = "db"
command = """
serve
"""
port = 1
`

func TestEveryKeyHoweverItIsSaved(t *testing.T) {
	windows := "\ufeff" + strings.ReplaceAll(everyKey, "\n", "\r\n")
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(windows)))
	for _, text := range []string{everyKey, windows, string(wide)} {
		f := newFixture(t)
		name := f.user(text)
		c := f.want(policy.Policy{
			Mode: policy.WorkspaceWrite, Waive: []policy.Guarantee{policy.Metadata}, Audit: "log", Ask: true, AskTimeout: time.Minute,
			AskCommands: texts("rm *"), DenyCommands: texts("git push*"), Write: texts("~/out"), Read: texts("~/.npmrc"),
			DenyWrite: texts("vendor"), DenyRead: texts("**/.env.*", "!**/.env.example"), HideHome: true, AllowGit: true, AllowGPU: true,
			Roots: texts("~"), Net: true, AllowHosts: texts("a.test"), AllowPorts: []uint16{5432}, AllowLocalhost: true,
			AllowSockets: texts("@bus"), Env: texts("A=b"), Services: []policy.Service{{Name: "db", Command: "serve\n", Port: 1}},
			Limits: policy.Limits{Timeout: 30 * time.Second, CPUTime: time.Minute, Memory: 3 << 29, FileSize: 10 << 20, Pids: 64, CPUs: 2},
		})
		if got := c.Origin("deny_read", "!**/.env.example"); got != name+":13" {
			t.Errorf("origin = %q", got)
		}
		if !slices.Equal(c.Policy.Settings, texts(name)) {
			t.Errorf("settings = %q", c.Policy.Settings)
		}
	}
}

func TestFlagsAloneStayAsTheyAre(t *testing.T) {
	f := newFixture(t)
	f.Flags = policy.Policy{Write: texts("a", "b"), AllowHosts: texts("a.test"), Net: true, CacheKey: "k", Limits: policy.Limits{Pids: 3}}
	c := f.want(f.Flags)
	if c.Origin("--allow-host", "a.test") != "--allow-host" || c.Origin("write", "c") != "" || c.Notice != "" {
		t.Errorf("wrong origin or notice in %+v", c)
	}
}

func TestNamesThatOnlyLookLikeMistakes(t *testing.T) {
	f := newFixture(t)
	f.Flags = policy.Policy{Write: texts("./!a", "./$HOME", "$id.tsx", "a/$B"), DenyCommands: texts("rm -rf /*", "*/etc/*")}
	f.want(f.Flags)
}

func TestKeysThatSlippedIntoATableAreNoticed(t *testing.T) {
	for text, want := range map[string]string{
		"[credentials]\nA = ['a.test']\ndeny_read = ['secrets']": ":3: deny_read stands in the table credentials",
		"[router]\nnet = false":                                  ":2: net stands in the table router",
		"[credentials]\nNET = ['a.test']\n[router]\nweb = false": "",
	} {
		f := newFixture(t)
		f.File = f.write("c.toml", text)
		c, err := Load(f.Sources)
		if err != nil {
			t.Fatal(err)
		}
		if !strings.Contains(c.Notice, want) || want == "" && c.Notice != "" {
			t.Errorf("%q: the notice is %q, want %q", text, c.Notice, want)
		}
	}
}

func TestFaultsNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"net = true\ndeny_raed = []":                             `:2: unknown key "deny_raed": the nearest valid key is "deny_read"`,
		"allow-hosts = []":                                       `is "allow_host"`,
		"[profiles.a]\n\nextend = 'b'":                           `:3: unknown key "extend": the nearest valid key is "extends"`,
		"extends = 'hardened'":                                   ":1: extends belongs in a [profiles.NAME] table",
		"workspace = 'a'":                                        `:1: "a": workspace can only be "."`,
		"[credentials]\nA = ['a.test']\ndeny_read = ['**/.env']": ":3: deny_read stands in the table credentials",
		"[router]\ntimeout = '1s'":                               ":2: timeout stands in the table router",
		"[[services]]\nname = 'a'\nnet = true":                   ":3: net stands in the table services",
		"\nnet = 'true'":                                         ":2: bad value for net",
		"write = 'a'":                                            ":1: bad value for write: write a list",
		"write = [\n'a',\n3]":                                    ":3: bad value for write",
		"write = ['']":                                           ":1: bad value for write",
		"write = ['~bob/x']":                                     "starts with ~/",
		"deny_read = ['*.[a']":                                   "brackets",
		"deny_read = ['$HOME/notes']":                            ":1: \"$HOME/notes\": variables are not expanded",
		"profiles.a.deny_write = ['${d}/x']":                     "variables are not expanded",
		"write = ['out/*',\n'!out/keep']":                        `:2: "!out/keep": only deny rules take exceptions`,
		"deny_command = ['/usr/bin/git push*']":                  "drop the folder",
		"ask_command = ['./deploy*']":                            "drop the folder",
		"execute.patterns = ['./ci/*']":                          "list the programs",
		"\nnet =\u00a0true":                                      ":2: TOML takes no no-break space",
		"allow_port = [65536]":                                   "from 1 to 65535",
		"allow_host = [\n'a.test',\n'https://b']":                `:3: allowed host "https://b"`,
		"timeout = 30":                                           "with its unit",
		"timeout = '-1s'":                                        "with its unit",
		"memory = 512":                                           "with its unit",
		"pids = -1":                                              "whole number",
		"policy = 'readonly'":                                    `"read-only"`,
		"waive = ['files']":                                      ":1: cannot waive",
		"net = true\nnet = false":                                `:2: "net" is already set on line 1`,
		"[router]\n[router]":                                     ":2: \"router\" is already set",
		"net = true\n\nwrite = [\n'a\n]":                         ":4: ",
		"net = true\nnet.a = 1":                                  ":2: ",
		"roots = ['/a']":                                         "your own config.toml",
		"[profiles.hardened]":                                    "built in",
		"[profile.a]":                                            "[profiles.NAME]",
		"profiles = 1":                                           "write a table",
		"profile = 'hardned'":                                    `:1: unknown profile "hardned": the nearest is "hardened"`,
		"profile = 'a'\nprofiles.a.extends = 'a'":                ":2: profiles extend in a circle",
		"[[services]]\nname = 'a'\ncommand = 'b'":                ":1: services has no port",
		"[credentials]\nA = 'a.test'":                            ":2: bad value for A",
		"[router]\na = { profile = 'b' }":                        ":2: unknown profile",
		"[router.a]\nprofile='standard'\napprove=1":              `is "approval"`,
		"[read]\npattern = []":                                   `is "patterns"`,
		"#\n# caf\xe9":                                           ":2: this is not UTF-8",
		strings.Repeat("#", maxFileBytes+1):                      "over 1 MB",
		"write = " + strings.Repeat("[", 500_000):                ":1: ",
		"read=[" + strings.Repeat("'a',", 5001) + "]":            "over 5000 entries",
	} {
		f := newFixture(t)
		f.named(text)
		_, err := Load(f.Sources)
		if !errors.Is(err, policy.ErrInvalid) || !strings.HasPrefix(err.Error(), f.File) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %q", text, err, want)
		}
	}
}

func TestLaterLayersWin(t *testing.T) {
	f := newFixture(t)
	f.user("pids = 1\ncpus = 1\nmemory = '1B'\nfile_size = '1B'\ntimeout = '1s'\nread = ['user']\nprofiles.base.read = ['base']")
	f.project("cpus = 2\nmemory = '2B'\nfile_size = '2B'\ntimeout = '2s'\nread = ['project']")
	f.trust()
	f.named("memory = '3B'\nfile_size = '3B'\ntimeout = '3s'\nread = ['named']\n" +
		"[profiles.p]\nextends = 'base'\nfile_size = '4B'\ntimeout = '4s'\nread = ['p']")
	f.Env = append(f.Env, "SBX_PROFILE=p")
	f.Flags = policy.Policy{Read: texts("flag"), Limits: policy.Limits{Timeout: 5 * time.Second}}
	f.want(policy.Policy{
		Read:   texts("user", "project", "named", "base", "p", "flag"),
		Limits: policy.Limits{Pids: 1, CPUs: 2, Memory: 3, FileSize: 4, Timeout: 5 * time.Second},
	})
}

func TestAModeOrNetEndsEarlierGrants(t *testing.T) {
	f := newFixture(t)
	f.user("write = ['~/a']\nallow_git = true\nallow_host = ['a.test']\nallow_port = [1]")
	f.Profile = "hardened"
	f.want(policy.Policy{Mode: policy.ReadOnly, HideHome: true, StrictEnv: true})
	f.Profile, f.Flags.Net = "", true
	f.want(policy.Policy{Write: texts("~/a"), AllowGit: true, Net: true, AllowPorts: []uint16{1}})
}

func TestBuiltInProfilesAreValid(t *testing.T) {
	own, err := builtInProfiles.ReadDir("profiles")
	if err != nil || len(own) != 6 {
		t.Fatal(own, err)
	}
	for _, file := range own {
		f := newFixture(t)
		f.Profile = strings.TrimSuffix(file.Name(), ".toml")
		c := f.load()
		if err := c.Policy.Validate(); err != nil || !strings.HasPrefix(c.Origin("policy", ""), "built-in profile ") {
			t.Errorf("%s: %v, origin %q", f.Profile, err, c.Origin("policy", ""))
		}
	}
}

func TestRouter(t *testing.T) {
	f := newFixture(t)
	f.user("[router]\ngroup = { profile = 'hardened' }\ncron = { profile = 'standard', approval = false }")
	f.project("[router]\ntopic = false\ngroup = { profile = 'privileged', approval = false }")
	want := map[string]Route{"main": {"privileged", false}, "group": {"hardened", true}, "cron": {"standard", false}}
	if got := f.load().Router; !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]Size{"0": 0, "1k": 1024, "2GB": 2 << 30, "0.5MiB": 1 << 19, "7 B": 7} {
		if got := Size(1); got.UnmarshalText([]byte(text)) != nil || got != want {
			t.Errorf("%q = %d", text, got)
		}
	}
	for _, text := range texts("", "G", "12", "-1G", "1,5G", "1e3M", "1X", "99999999T", "1.2.3M") {
		if new(Size).UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was taken", text)
		}
	}
}

func TestEveryKeyIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/policy.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, k := range keys {
		if !strings.Contains(string(page), "| `"+k.name+"` |") {
			t.Errorf("docs/policy.md has no row for %s", k.name)
		}
	}
}

func FuzzFile(f *testing.F) {
	f.Add(everyKey)
	f.Add("[read]\npatterns = ['a**b', '!**/c']\n[execute]\npatterns = ['a*']")
	f.Add("credentials.A = ['a.test']\n[profiles.a]\nextends = 'b'\n[[profiles.a.services]]\n[router]\na = false")
	f.Fuzz(func(t *testing.T, text string) {
		one := &file{name: "f", role: namedFile, raw: []byte(text)}
		if err := one.parse(); err != nil && !errors.Is(err, policy.ErrInvalid) {
			t.Fatal(err)
		}
		s := stack{}
		s.apply(one.entries)
		s.settings(settings{})
	})
}

func BenchmarkLoad(b *testing.B) {
	for _, rules := range []int{0, 1000} {
		b.Run(fmt.Sprint(rules, "rules"), func(b *testing.B) {
			f := newFixture(b)
			var text strings.Builder
			for i := range rules {
				fmt.Fprintf(&text, "  \"secrets/%d%s\",\n", i, strings.Repeat("/*.key", i%2))
			}
			if rules > 0 {
				f.project("deny_read = [\n" + text.String() + "]\n")
			}
			for b.Loop() {
				f.load()
			}
		})
	}
}
