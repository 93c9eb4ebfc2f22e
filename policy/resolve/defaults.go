package resolve

// pathList is a set of hidden paths. what starts the sentence "... hidden".
type pathList struct {
	what  string
	paths []string
}

// hiddenInHome is relative to the home directory. An entry under .config or
// .local/share is hidden under the XDG variable that moves it, too.
var hiddenInHome = []pathList{
	{"keys are", []string{".ssh", ".gnupg", ".password-store", ".secrets"}},
	{"cloud credentials are", []string{
		".aws", ".azure", ".gcloud", ".kube", ".docker", ".oci", ".vault-token", ".s3cfg", ".boto",
		".terraformrc", ".terraform.d/credentials.tfrc.json",
		".config/gcloud", ".config/op", ".config/doctl", ".config/rclone", ".config/sops", ".config/containers/auth.json",
	}},
	{"logins are", []string{
		".netrc", ".git-credentials", ".pgpass", ".my.cnf", ".Xauthority",
		".config/gh", ".config/hub", ".config/glab-cli", ".config/git/credentials",
	}},
	{"registry credentials are", []string{
		".npmrc", ".yarnrc.yml", ".pypirc", ".cargo/credentials", ".cargo/credentials.toml",
		".m2/settings.xml", ".m2/settings-security.xml", ".gradle/gradle.properties", ".ivy2/.credentials",
		".gem/credentials", ".bundle/config", ".composer/auth.json", ".config/composer/auth.json",
		".config/pypoetry/auth.toml", ".nuget/NuGet/NuGet.Config", ".cache/huggingface/token",
	}},
	{"agents' logins are", []string{
		".codex/auth.json", ".claude/.credentials.json", ".claude.json", ".gemini/oauth_creds.json", ".gemini/.env",
		".config/github-copilot", ".config/goose/secrets.yaml", ".local/share/opencode/auth.json",
	}},
	{"histories are", []string{
		".bash_history", ".zsh_history", ".zhistory", ".sh_history", ".history", ".python_history", ".node_repl_history",
		".psql_history", ".mysql_history", ".sqlite_history", ".local/share/fish/fish_history", ".local/share/atuin",
	}},
	{"browser profiles are", []string{
		".mozilla", ".thunderbird", ".config/mozilla", ".config/google-chrome", ".config/chromium",
		".config/BraveSoftware", ".config/microsoft-edge", ".config/vivaldi", "snap/firefox", "snap/chromium",
		".var/app/org.mozilla.firefox", ".var/app/com.google.Chrome", ".var/app/org.chromium.Chromium",
	}},
	{"keyrings are", []string{".local/share/keyrings", ".local/share/kwalletd", ".pki"}},
}

// hiddenInMacHome adds to hiddenInHome on macOS.
var hiddenInMacHome = []pathList{
	{"keychains are", []string{"Library/Keychains"}},
	{"histories are", []string{".zsh_sessions", ".bash_sessions"}},
	{"browser profiles are", []string{
		"Library/Cookies", "Library/Safari", "Library/Application Support/Firefox",
		"Library/Application Support/Google/Chrome", "Library/Application Support/Chromium",
		"Library/Application Support/BraveSoftware", "Library/Application Support/Microsoft Edge",
	}},
}

// linkFarms are hidden directories whose files dotfile managers often keep elsewhere.
var linkFarms = []string{".ssh", ".aws", ".kube"}

// hiddenOnSystem is by operating system.
var hiddenOnSystem = map[string][]pathList{
	"linux": {
		{"password hashes are", []string{"/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-"}},
		hostKeys,
		{"mounted secrets are", []string{"/run/secrets"}},
		{"kernel memory is", []string{"/proc/kcore"}},
	},
	"darwin": {
		hostKeys,
		{"password hashes are", []string{"/etc/master.passwd", "/var/db/dslocal"}},
		{"keychains are", []string{"/Library/Keychains/System.keychain"}},
	},
}

var hostKeys = pathList{"host keys are", []string{
	"/etc/ssh/ssh_host_rsa_key", "/etc/ssh/ssh_host_dsa_key", "/etc/ssh/ssh_host_ecdsa_key", "/etc/ssh/ssh_host_ed25519_key",
}}

// neverHidden holds no secret, whatever points there: people link histories to
// /dev/null, and Nix links settings into a store that everyone can read.
var neverHidden = []string{"/dev", "/nix/store"}

// harmlessDevices hold nothing of anyone else's. /dev/tty is the opener's
// own terminal, and /dev/ptmx makes a new one.
var harmlessDevices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx"}
