package toolconfig

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
)

// random is a fake token that only its look gives away. All other secrets hold "canary".
const random = "q7Zx2Lm9Vb4Nc8Rt1Kp6"

func planFor(t testing.TB, p policy.Policy, name, text string, env ...string) *Settings {
	t.Helper()
	home := realpath.Of(t.TempDir())
	if err := os.MkdirAll(filepath.Dir(home+"/"+name), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(home+"/"+name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	r, err := policy.NewResolved(p)
	if err != nil {
		t.Fatal(err)
	}
	r.Workspace = home + "/ws"
	return Plan(r, Host{OS: "linux", Env: append(hostenv.Env{"HOME=" + home}, env...), Paths: new(realpath.Cache), Parent: func() string { return "/copies" }})
}

// samples each have a copy for a policy that allows a.test, and the values that the proxy then holds.
var samples = []struct {
	name, text, want string
	logins           []string
}{
	{".npmrc", `; old: canary
ignore-scripts
registry = "https://a.test/npm/" # a comment
@b:registry=https://b.test/` + random + `/
//a.test/npm/:_authToken=${TOKEN}
//a.test/old/:_auth=bWU6Y2FuYXJ5
//b.test/:_authToken=canary
//b.test/:_password=canary
https-proxy=me:canary@proxy.test
init-author-name=A; B
node-options=--max-old-space-size=8 --api-key canary
key="-----BEGIN PRIVATE KEY-----canary"
canary
`, `ignore-scripts=true
registry=https://a.test/npm/
@b:registry=https://b.test/sbx-withheld/
//a.test/npm/:_authToken=sbx-login-1-x
//a.test/old/:_auth=c2J4LWxvZ2luLTIteDp4
init-author-name=A
node-options=--max-old-space-size=8 --api-key sbx-withheld
`, []string{"canary from the environment", "me:canary"}},

	{".yarnrc", "# yarn lockfile v1\n\"--install.ignore-scripts\" true\nregistry \"https://me:canary@b.test\"\n_authToken canary\n",
		"\"--install.ignore-scripts\" true\n\"registry\" \"https://b.test\"\n", nil},

	{".yarnrc.yml", `enableScripts: false
npmScopes:
  a:
    npmRegistryServer: 'https://a.test'
    npmAuthToken: canary1 # mine
npmRegistries:
  //b.test:
    npmAuthIdent: "me:canary"
  "//c.test": {npmAuthToken: canary}
npmAuthToken: >
  canary
plugins:
- path: a.js
  spec: a
unsafeHttpWhitelist:
  - "*.test"
`, `"enableScripts": false
"npmScopes":
  "a":
    "npmRegistryServer": "https://a.test"
    "npmAuthToken": "sbx-login-1-x"
"plugins":
  -
    "path": a.js
    "spec": a
"unsafeHttpWhitelist":
  - "*.test"
`, []string{"canary1"}},

	{".bunfig.toml", "[install]\nexact = true\n[install.scopes]\na = { url = \"https://a.test\", token = \"$TOKEN\" }\nb = \"https://me:can/ary@b.test/\"\n",
		`"install" = { "exact" = true, "scopes" = { "a" = { "url" = "https://a.test", "token" = "sbx-login-1-x" }, "b" = "https://b.test/" } }` + "\n",
		[]string{"canary from the environment"}},

	{".config/pip/pip.conf", "[global]\nrequire-virtualenv: yes\nextra-index-url =\n  https://me:canary%40@a.test/simple\n  https://b.test/?key=canary\n",
		"[global]\nrequire-virtualenv = yes\nextra-index-url = \n    https://sbx-login-1-x:x@a.test/simple\n    https://b.test/?key=sbx-withheld\n", []string{"me:canary@"}},

	{".config/uv/uv.toml", "[[index]]\nurl = \"https://canary@a.test\"\n[[index]]\nurl = \"http://me:canary@a.test\"\n",
		`"index" = [{ "url" = "https://sbx-login-1-x:x@a.test" }, { "url" = "http://a.test" }]` + "\n", []string{"canary:"}},

	{".cargo/credentials.toml", "[registry]\ntoken = \"canary\"\nodd = \"canary\"\n", "", nil},

	{".gradle/gradle.properties", `org.gradle.jvmargs=-Xmx2g \
  -XX:MaxMetaspaceSize=512m -XX:+HeapDumpOnOutOfMemoryError
innocent canary
fast=true
aUrl=https\://a.test
aPassword=canary1
bPassword=can\
  ary
`, `org.gradle.jvmargs=-Xmx2g -XX:MaxMetaspaceSize=512m -XX:+HeapDumpOnOutOfMemoryError
innocent=sbx-withheld
fast=true
aUrl=https://a.test
aPassword=sbx-login-1-x
bPassword=sbx-withheld
`, []string{"canary1"}},

	{".m2/settings.xml", `<?xml version="1.0"?><settings><!-- canary --><servers><server><id>a</id><password><![CDATA[canary1]]></password></server>
<server><id>b</id><configuration><httpHeaders><property><name>X</name><value>canary</value></property></httpHeaders></configuration></server></servers>
<mirrors><mirror><id>a</id><url>https://a.test/&#97;&amp;b</url></mirror></mirrors><properties><innocent>canary</innocent></properties></settings>`,
		"<settings><servers><server><id>a</id>\n<password>sbx-login-1-x</password>\n</server>\n" +
			"<server><id>b</id>\n<configuration><httpHeaders><property><name>X</name>\n</property>\n</httpHeaders>\n</configuration>\n</server>\n</servers>\n" +
			"<mirrors><mirror><id>a</id>\n<url>https://a.test/a&amp;b</url>\n</mirror>\n</mirrors>\n<properties><innocent>sbx-withheld</innocent>\n</properties>\n</settings>\n",
		[]string{"canary1"}},

	{".nuget/NuGet/NuGet.Config", `<c><packageSources><add key="a b" value="https://a.test"/></packageSources><apikeys><add key="https://a.test" value="canary"/></apikeys>
<packageSourceCredentials><a_x0020_b><add key="ClearTextPassword" value="%TOKEN%"/></a_x0020_b></packageSourceCredentials></c>`,
		"<c><packageSources><add key=\"a b\" value=\"https://a.test\"></add>\n</packageSources>\n" +
			"<packageSourceCredentials><a_x0020_b><add key=\"ClearTextPassword\" value=\"sbx-login-1-x\"></add>\n</a_x0020_b>\n</packageSourceCredentials>\n</c>\n",
		[]string{"canary from the environment"}},

	{".gitconfig", `[user]
	name = "A \"B\"" # canary
	useConfigOnly
[url "https://canary1@a.test/"]
	insteadOf = https://a.test/
[url "ssh://git@b.test/"]
	insteadOf = b:
[http "https://a.test"]
	extraHeader = Authorization: Bearer canary2
[credential]
	helper = "!f() { echo password=canary; }; f"
[github]
	token = canary
	other = ` + random + "\n", `[user]
	name = "A \"B\""
	useconfigonly
[url "https://sbx-login-1-x:x@a.test/"]
	insteadof = "https://a.test/"
[url "ssh://git@b.test/"]
	insteadof = "b:"
[http "https://a.test"]
	extraheader = "Authorization: sbx-login-2-x"
[credential]
	helper = "!f() { echo password=sbx-withheld"
[github]
	other = "sbx-withheld"
`, []string{"canary1:", "Bearer canary2"}},
}

func TestCopies(t *testing.T) {
	spellings := map[string]func(string) string{
		"clean":       func(text string) string { return text },
		"CRLF, BOM":   func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") },
		"blank lines": func(text string) string { return "\n\n" + strings.TrimSuffix(text, "\n") },
	}
	for _, sample := range samples {
		for spelling, respell := range spellings {
			t.Run(sample.name+"/"+spelling, func(t *testing.T) {
				s := planFor(t, policy.Policy{AllowHosts: []string{"a.test"}}, sample.name, respell(sample.text), "TOKEN=canary from the environment")
				if got := s.Copies[0].Text; got != sample.want {
					t.Errorf("the copy is\n%s\nwant\n%s", got, sample.want)
				}
				var values []string
				for _, login := range s.Logins {
					values = append(values, login.Value)
				}
				if !slices.Equal(values, sample.logins) || len(s.Hidden) != 1 {
					t.Errorf("logins %q, want %q; %d files hidden, want 1", values, sample.logins, len(s.Hidden))
				}
			})
		}
	}
}

func TestNoLoginWithoutItsHost(t *testing.T) {
	for _, p := range []policy.Policy{{}, {AllowHosts: []string{"other.test", "a.test:8443"}}} {
		for _, sample := range samples {
			s := planFor(t, p, sample.name, sample.text, "TOKEN=canary")
			if text := s.Copies[0].Text; len(s.Logins) > 0 || strings.Contains(text, "canary") || strings.Contains(text, random) {
				t.Errorf("%s: logins %v, and the copy\n%s", sample.name, s.Logins, text)
			}
		}
	}
}

func TestOrdinaryGitConfigStaysReadable(t *testing.T) {
	const text = `# My settings. The signing key is on the card.
[user]
	email = 12345678+someone@users.noreply.a.test
	signingkey = ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIq7Zx2Lm9Vb4Nc8Rt1Kp6
	# signingkey = 3AA5C34371567BD2
[author]
	name = Someone
[credential "https://a.test"]
	helper = !/usr/bin/gh auth git-credential
	username = someone
[alias]
	lg = log --graph --pretty=format:'%Cred%h%Creset -%C(yellow)%d%Creset %s' --abbrev-commit
	keys = "!git config --list | sort # sorted"
[gpg "ssh"]
	allowedSignersFile = ~/.ssh/allowed_signers
[filter "lfs"]
	process = git-lfs filter-process
[diff]
	wordRegex = "[^[:space:]]+"
[url "git@a.test:"]
	pushInsteadOf = https://a.test/
[delta]
	minus-style = syntax "#3f0001"
`
	if s := planFor(t, policy.Policy{}, ".gitconfig", text); len(s.Hidden) > 0 {
		t.Errorf("it is hidden; the copy is\n%s", s.Copies[0].Text)
	}
	if s := planFor(t, policy.Policy{}, ".gitconfig", text+"# token = canary\n"); len(s.Hidden) == 0 {
		t.Error("a token in a comment stays readable")
	}
}

// No file makes a parser fail, since that would stop every run.
func FuzzFormats(f *testing.F) {
	for _, sample := range samples {
		f.Add(sample.text)
	}
	r, _ := policy.NewResolved(policy.Policy{Net: true})
	f.Fuzz(func(_ *testing.T, text string) {
		for i := range files {
			pl := &planner{Settings: new(Settings), policy: r, Cache: new(realpath.Cache), home: "/none"}
			d := &document{root: &node{kind: table}}
			files[i].format.read(text, d)
			s := &stripper{planner: pl, file: &files[i], source: "/none/file", inWorkspace: true}
			pl.text(&files[i], s.strip(d.root))
		}
	})
}
