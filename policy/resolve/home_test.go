package resolve_test

import (
	"os"
	"strings"
	"testing"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/internal/policytest"
	"github.com/sbx/sbx/policy/resolve"
)

// furtherSecrets are files in which tools keep secrets, beyond those that the first release hid.
const furtherSecrets = `.git/objects/pack/a .local/share/yadm/repo.git/HEAD .config/age/keys.txt .minisign/minisign.key .step/secrets/root_ca_key
.android/adbkey .local/share/mkcert/rootCA-key.pem .config/syncthing/key.pem .op/config .config/1Password/1password.sqlite .config/Bitwarden/data.json
.config/keepassxc/keepassxc.ini .local/share/gopass/stores/a .lpass/blob .local/share/python_keyring/keyring_pass.cfg .bitcoin/wallet.dat
.electrum/wallets/a .ethereum/keystore/a .foundry/keystores/a .config/solana/id.json .aliyun/config.json .databrickscfg .dbt/profiles.yml
.doppler/.doppler.yaml .fly/config.yml .gsutil/credstore2 .mc/config.json .minikube/ca.key .netlify/config.json .pulumi/credentials.json
.railway/config.json .snowflake/config.toml .supabase/access-token .talos/config .tsh/keys/a .cloudflared/cert.pem .sentryclirc
.config/.wrangler/config/default.toml .config/argocd/config .config/configstore/firebase-tools.json .config/hcloud/cli.toml
.config/helm/repositories.yaml .config/ngrok/ngrok.yml .config/openstack/clouds.yaml .config/stripe/config.toml .local/share/com.vercel.cli/auth.json
.authinfo .env .mylogin.cnf .pg_service.conf .msmtprc .subversion/auth/svn.simple/a .circleci/cli.yml .kaggle/kaggle.json .config/filezilla/sitemanager.xml
.local/share/DBeaverData/a .local/share/jupyter/runtime/a.json .bunfig.toml .hex/hex.config .sbt/.credentials .cache/huggingface/stored_tokens
.local/share/gem/credentials .local/share/uv/credentials/credentials.toml .claude/backups/a .claude.json.backup .config/anthropic/a .qwen/oauth_creds.json
.aider.conf.yml .pi/agent/auth.json .ollama/id_ed25519 .config/Code/User/globalStorage/state.vscdb .config/Signal/config.json .config/Slack/Cookies
Maildir/cur/a .viminfo .rediscli_history .librewolf/a/logins.json`

func TestFurtherSecretsAreHiddenInAnyHome(t *testing.T) {
	var files []string
	var verdicts strings.Builder
	for name := range strings.FieldsSeq(furtherSecrets) {
		files = append(files, "home/"+name+": secret")
		verdicts.WriteString(" -read home/" + name)
	}
	if len(files) < 63 {
		t.Fatalf("only %d places", len(files))
	}
	for _, m := range []*policytest.Machine{policytest.NewMachine(t, files...), policytest.NewMachine(t)} {
		m.Expect(m.Resolve(policy.Policy{}), "-read home/notes"+verdicts.String())
		m.Expect(m.Resolve(policy.Policy{OpenHome: true}), "+read home/notes"+verdicts.String())
		m.Expect(m.Resolve(policy.Policy{Read: []string{"~"}}), "+read home/notes"+verdicts.String())
		m.Expect(m.Resolve(policy.Policy{Read: []string{"~/.config", "~/.local"}}), "+read home/.config/notes"+verdicts.String())
	}
}

func TestClosedHome(t *testing.T) {
	for name, c := range map[string]struct {
		policy          policy.Policy
		files, env      []string
		programs        []string
		workspace, want string
	}{
		"a tool's login is not a part of it": {
			files: []string{"home/.gem/ruby/a: ", "home/.gem/credentials: ", "home/.hex/packages/a: ", "home/.hex/hex.config: ", "home/.nuget/packages/a: "},
			want:  "+read home/.gem/ruby/a -read home/.gem/credentials +read home/.hex/packages/a -read home/.hex/hex.config +read home/.nuget/packages/a",
		},
		"a secret that appears later": {files: []string{"home/.config/git/ignore: "}, want: "+read home/.config/git/ignore -read home/.config/git/credentials"},
		"settings are opened only if plain": {
			files: []string{"home/.condarc: channels: [a]", "home/.wgetrc: password = x", "home/.config/mise/config.toml: [env]\nA = 'x'", "home/.gemrc: https://u:p@a.test"},
			want:  "+read home/.condarc -read home/.wgetrc -read home/.config/mise/config.toml -read home/.gemrc",
		},
		"moved by XDG": {files: []string{"home/data/mise/a: ", "home/data/b: "}, env: []string{"XDG_DATA_HOME=$R/home/data"}, want: "+read home/data/mise/a -read home/data/b"},
		"links in ~/.local/bin": {
			files: []string{
				"home/.local/bin/a -> ../share/a/versions/1.2/a", "home/.local/share/a/versions/1.2/data: ", "home/.local/share/a/auth: ",
				"home/.local/bin/b -> $R/home/b/bin/b", "home/b/lib/x: ", "home/b/.env: ",
				"home/.local/bin/c -> $R/home/src/c/c.py", "home/src/c/.env: ", "home/.local/bin/d -> $R/home/notes", "home/notes: ",
			},
			programs: []string{"home/.local/share/a/versions/1.2/a", "home/b/bin/b", "home/src/c/c.py"}, env: []string{"PATH=$R/home/.local/bin"},
			want: `+read home/.local/share/a/versions/1.2/data -read home/.local/share/a/auth +read home/b/lib/x -read home/b/.env
				+read home/src/c/c.py -read home/src/c/.env -read home/notes`,
		},
		"a PATH entry of any name": {
			files: []string{"home/scripts/notes: "}, programs: []string{"home/scripts/run"}, env: []string{"PATH=$R/home/scripts"},
			want: "+read home/scripts/run -read home/scripts/notes",
		},
		"dotfiles in a repository": {
			files: []string{
				"home/.gitconfig -> dot/gitconfig", "home/dot/gitconfig: [core]\nhooksPath = ~/dot/hooks", "home/dot/hooks/a: ", "home/dot/.git/HEAD: ",
				"home/.config/git/ignore -> ../../dot/ignore", "home/dot/ignore: ", "home/.config/go/env -> ../../dot/goenv", "home/dot/goenv: ", "home/dot/bashrc: ",
			},
			want: "+read home/dot/gitconfig +read home/dot/hooks/a +read home/dot/ignore +read home/dot/goenv -read home/dot/bashrc -read home/dot/.git/HEAD",
		},
		"a part of a work tree": {
			files: []string{"home/src/a/.git/HEAD: ", "home/src/a/pkg/", "home/src/package.json: ", "home/src/b/.env: "}, workspace: "home/src/a/pkg",
			want: "+read home/src/a/go.mod -write home/src/a/go.mod +read home/src/package.json -read home/src/b/.env",
		},
		"the home's repository is no work tree": {
			policy: policy.Policy{AllowGit: true}, files: []string{"home/.git/HEAD: ", "home/.git/objects/", "home/a/"}, workspace: "home/a",
			want: "+write home/a/f -read home/.git/HEAD -write home/.git/objects/a -read home/notes",
		},
		"read-only in the home":   {policy: policy.Policy{Mode: policy.ReadOnly}, workspace: "home", want: "-read home/notes +read other"},
		"a home that is no one's": {env: []string{"HOME=/usr"}, want: "+read /usr/bin/env"},
		"the root for a home":     {env: []string{"HOME=/"}, want: "+read /usr/bin/env -read /.ssh/id"},
		"VT Code's own list":      {policy: policy.Policy{NoDefaultHidden: true}, want: "+read home/notes"},
		"which HideHome beats":    {policy: policy.Policy{NoDefaultHidden: true, OpenHome: true, HideHome: true}, want: "-read home/notes"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, program := range c.programs {
				c.files = append(c.files, program+": ")
			}
			m := policytest.NewMachine(t, c.files...)
			for _, program := range c.programs {
				if err := os.Chmod(m.Root+"/"+program, 0o755); err != nil {
					t.Fatal(err)
				}
			}
			if c.workspace != "" {
				m.Host.Workspace = m.Root + "/" + c.workspace
			}
			m.Expect(m.Resolve(c.policy, c.env...), c.want)
		})
	}
}

func TestUnnamedWorkspace(t *testing.T) {
	m := policytest.NewMachine(t,
		"ws/.git/hooks/", "ws/.git/HEAD: ", "ws/.git/config: [core]\nhooksPath = tools/hooks", "ws/tools/hooks/lib/", "ws/vendor/a/", "ws/.claude/hooks/",
		"ws/.claude/worktrees/a/.git: gitdir: $R/ws/.git/worktrees/a", "bare.git/HEAD: ", "bare.git/hooks/", "tools/bin/",
		"home/Documents/a/", "home/Documents/b/.git/", "home/.config/.git/", "home/.config/a/", "home/.config/nvim/.git/", "home/src/a/", "home/.git/")
	host := m.Host
	host.Env = append(host.Env, "PATH=.:"+m.Root+"/tools/bin/:"+m.Root+"/home")
	for dir, want := range map[string]string{
		"ws": "", "ws/tools": "", "ws/.claude/worktrees/a": "", "home/src/a": "", "home/Documents/b": "", "home/.config/nvim": "",
		"ws/.git/hooks": "protected", "ws/.claude/hooks": "protected", "ws/tools/hooks/lib": "protected", "bare.git/hooks": "protected", "ws/vendor/a": "--deny-write",
		"tools/bin": "on PATH", "home/Documents": "in ~/Documents", "home/Documents/a": "in ~/Documents", "home/.config/a": "in ~/.config",
		"/usr/bin": "system folder", "/var/tmp": "system folder",
	} {
		if host.Workspace = dir; dir[0] != '/' {
			host.Workspace = m.Root + "/" + dir
		}
		err := resolve.CheckUnnamed(policy.Policy{DenyWrite: []string{m.Root + "/ws/vendor"}}, host)
		if want != "" {
			policytest.ExpectInvalid(t, err, want)
		} else if err != nil {
			t.Errorf("%s: %v", dir, err)
		}
	}
}

func TestGrantsAndRulesThatAreRefused(t *testing.T) {
	m := policytest.NewMachine(t, "ws/a, b: ")
	for _, grant := range []string{"/", "/*", "/**", "~", "~/", "~/*", "~/**", "$R", "$R/h*", "../home/."} {
		_, err := m.Try(policy.Policy{Write: []string{grant}})
		policytest.ExpectInvalid(t, err, "too much to make writable")
	}
	for rule, want := range map[string]string{" .env": "blank", "a/.env ": "blank", ".env, secrets": "comma", "**.pem": "whole name", `secrets\k`: "write /", `".env"`: "quotes"} {
		_, err := m.Try(policy.Policy{DenyRead: []string{rule}})
		policytest.ExpectInvalid(t, err, want)
	}
	r := m.Resolve(policy.Policy{Write: []string{"~/*.log"}, DenyRead: []string{"a, b", "c[,]d", "*.{pem,key}", `e\*`, "{**/f,g}"}})
	m.Expect(r, "+write home/a.log -read ws/c,d -read ws/a.key -read ws/e* -read ws/a/f")
}
