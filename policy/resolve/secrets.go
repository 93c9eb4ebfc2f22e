package resolve

// moreHiddenInHome adds to hiddenInHome. In a closed home these matter inside what
// is opened, and where a symlink or a variable moves them.
var moreHiddenInHome = []pathList{
	{"the home's own repository is", []string{".git", ".local/share/yadm", ".config/vcsh/repo.d"}},
	{"keys are", []string{
		".age", ".config/age", ".minisign", ".sigstore", ".step", ".putty", ".android/adbkey", ".android/debug.keystore", ".keystore",
		".local/share/mkcert", ".config/syncthing", ".local/state/syncthing", ".config/Yubico",
	}},
	{"password managers are", []string{
		".op", ".1password", ".config/1Password", ".config/Bitwarden", ".config/Bitwarden CLI", ".config/keepassxc", ".local/share/gopass",
		".config/gopass", ".passage", ".lpass", ".local/share/rbw", ".local/share/python_keyring", ".gnome2/keyrings",
	}},
	{"wallets are", []string{".bitcoin", ".electrum", ".ethereum", ".foundry/keystores", ".config/solana", ".monero"}},
	{"cloud credentials are", []string{
		".aliyun", ".bluemix", ".databrickscfg", ".dbt/profiles.yml", ".doppler", ".fly/config.yml", ".gsutil", ".mc", ".minikube", ".netlify",
		".pulumi/credentials.json", ".railway/config.json", ".snowflake", ".snowsql/config", ".supabase/access-token", ".talos", ".tsh", ".vercel", ".wrangler",
		".cloudflared", ".chef", ".ansible/galaxy_token", ".serverlessrc", ".passwd-s3fs", ".rclone.conf", ".infisical", ".sentryclirc",
		".config/.wrangler", ".config/argocd", ".config/configstore", ".config/hcloud", ".config/helm", ".config/linode-cli", ".config/netlify",
		".config/ngrok", ".config/openstack", ".config/scw", ".config/stripe", ".local/share/com.vercel.cli",
	}},
	{"logins are", []string{
		".authinfo", ".authinfo.gpg", ".env", ".envrc", ".mylogin.cnf", ".pg_service.conf", ".mongodb", ".msmtprc", ".mbsyncrc", ".fetchmailrc", ".smbcredentials",
		".subversion/auth", ".git-credential-cache", ".gcm", ".circleci/cli.yml", ".kaggle", ".ICEauthority", ".vnc", ".config/tea", ".config/httpie",
		".config/filezilla", ".config/Postman", ".config/Insomnia", ".local/share/DBeaverData", ".local/share/jupyter/runtime",
	}},
	{"registry credentials are", []string{
		".bunfig.toml", ".hex/hex.config", ".sbt/.credentials", ".lein/credentials.clj.gpg", ".pub-cache/credentials.json", ".huggingface/token",
		".cache/huggingface/stored_tokens", ".conda/tokens", ".mamba/auth", ".rattler/credentials.json", ".pause", ".config/pnpm/auth.ini", ".config/dart",
		".config/NuGet", ".local/share/gem/credentials", ".local/share/uv/credentials",
	}},
	{"agents' logins are", []string{
		".claude/backups", ".claude.json.backup", ".config/anthropic", ".anthropic", ".config/openai", ".copilot/config.json", ".qwen/oauth_creds.json",
		".gemini/mcp-oauth-tokens.json", ".codex/.credentials.json", ".continue/config.yaml", ".continue/.env", ".aider.conf.yml", ".pi/agent/auth.json",
		".config/cursor/auth.json", ".config/Claude", ".config/io.datasette.llm/keys.json", ".local/share/amp/secrets.json", ".ollama/id_ed25519",
	}},
	{"editors' stores are", []string{".config/Code/User/globalStorage", ".config/Cursor/User/globalStorage", ".config/JetBrains"}},
	{"messages are", []string{
		"Mail", "Maildir", ".config/Signal", ".config/Slack", ".config/discord", ".config/Element", ".local/share/TelegramDesktop", ".local/share/evolution",
	}},
	{"histories are", []string{
		".irb_history", ".rediscli_history", ".lesshst", ".viminfo", ".ipython/profile_default/history.sqlite", ".local/state/nvim/shada", ".local/share/mcfly",
	}},
	{"browser profiles are", []string{".librewolf", ".zen", ".config/opera", ".config/google-chrome-beta", ".var/app/com.brave.Browser"}},
}
