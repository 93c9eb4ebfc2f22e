package policy

// pathList is a set of paths that share a reason.
type pathList struct {
	why   string
	paths []string
}

// hiddenInHome is relative to the home folder. An entry under .config or
// .local/share is hidden under the XDG variable that moves it, too.
var hiddenInHome = []pathList{
	{"keys are hidden", []string{".ssh", ".gnupg", ".password-store", ".secrets"}},
	{"cloud credentials are hidden", []string{
		".aws", ".azure", ".gcloud", ".kube", ".docker", ".oci", ".vault-token", ".s3cfg", ".boto",
		".terraformrc", ".terraform.d/credentials.tfrc.json",
		".config/gcloud", ".config/op", ".config/doctl", ".config/rclone", ".config/sops", ".config/containers/auth.json",
	}},
	{"logins are hidden", []string{
		".netrc", ".git-credentials", ".pgpass", ".my.cnf", ".Xauthority",
		".config/gh", ".config/hub", ".config/glab-cli", ".config/git/credentials",
	}},
	{"registry credentials are hidden", []string{
		".npmrc", ".yarnrc.yml", ".pypirc", ".cargo/credentials", ".cargo/credentials.toml",
		".m2/settings.xml", ".m2/settings-security.xml", ".gradle/gradle.properties", ".ivy2/.credentials",
		".gem/credentials", ".bundle/config", ".composer/auth.json", ".config/composer/auth.json",
		".config/pypoetry/auth.toml", ".nuget/NuGet/NuGet.Config", ".cache/huggingface/token",
	}},
	{"agents' logins are hidden", []string{
		".codex/auth.json", ".claude/.credentials.json", ".claude.json", ".gemini/oauth_creds.json", ".gemini/.env",
		".config/github-copilot", ".config/goose/secrets.yaml", ".local/share/opencode/auth.json",
	}},
	{"histories are hidden", []string{
		".bash_history", ".zsh_history", ".zhistory", ".sh_history", ".history", ".python_history", ".node_repl_history",
		".psql_history", ".mysql_history", ".sqlite_history", ".local/share/fish/fish_history", ".local/share/atuin",
	}},
	{"browser profiles are hidden", []string{
		".mozilla", ".thunderbird", ".config/mozilla", ".config/google-chrome", ".config/chromium",
		".config/BraveSoftware", ".config/microsoft-edge", ".config/vivaldi", "snap/firefox", "snap/chromium",
		".var/app/org.mozilla.firefox", ".var/app/com.google.Chrome", ".var/app/org.chromium.Chromium",
	}},
	{"keyrings are hidden", []string{".local/share/keyrings", ".local/share/kwalletd", ".pki"}},
}

// hiddenInMacHome adds to hiddenInHome on macOS.
var hiddenInMacHome = []pathList{
	{"keychains are hidden", []string{"Library/Keychains"}},
	{"histories are hidden", []string{".zsh_sessions", ".bash_sessions"}},
	{"browser profiles are hidden", []string{
		"Library/Cookies", "Library/Safari", "Library/Application Support/Firefox",
		"Library/Application Support/Google/Chrome", "Library/Application Support/Chromium",
		"Library/Application Support/BraveSoftware", "Library/Application Support/Microsoft Edge",
	}},
}

// linkFarms are hidden folders whose files dotfile managers often keep elsewhere.
var linkFarms = []string{".ssh", ".aws", ".kube"}

// hiddenOnSystem is by operating system.
var hiddenOnSystem = map[string][]pathList{
	"linux": {
		{"password hashes are hidden", []string{"/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-"}},
		hostKeys,
		{"mounted secrets are hidden", []string{"/run/secrets"}},
		{"kernel memory is hidden", []string{"/proc/kcore"}},
	},
	"darwin": {
		hostKeys,
		{"password hashes are hidden", []string{"/etc/master.passwd", "/var/db/dslocal"}},
		{"keychains are hidden", []string{"/Library/Keychains/System.keychain"}},
	},
}

var hostKeys = pathList{"host keys are hidden", []string{
	"/etc/ssh/ssh_host_rsa_key", "/etc/ssh/ssh_host_dsa_key", "/etc/ssh/ssh_host_ecdsa_key", "/etc/ssh/ssh_host_ed25519_key",
}}

type movedHome struct{ variable, path string }

// xdgHomes counts the entries of movedHomes, at its start, that move many tools at once.
const xdgHomes = 3

// movedHomes are the variables that move a path of the home folder elsewhere.
var movedHomes = []movedHome{
	{"XDG_CONFIG_HOME", ".config"},
	{"XDG_DATA_HOME", ".local/share"},
	{"XDG_CACHE_HOME", ".cache"},
	{"GNUPGHOME", ".gnupg"},
	{"PASSWORD_STORE_DIR", ".password-store"},
	{"KUBECONFIG", ".kube"},
	{"DOCKER_CONFIG", ".docker"},
	{"AWS_SHARED_CREDENTIALS_FILE", ".aws"},
	{"AWS_CONFIG_FILE", ".aws"},
	{"AZURE_CONFIG_DIR", ".azure"},
	{"CLOUDSDK_CONFIG", ".config/gcloud"},
	{"GOOGLE_APPLICATION_CREDENTIALS", ".config/gcloud"},
	{"GH_CONFIG_DIR", ".config/gh"},
	{"NETRC", ".netrc"},
	{"PGPASSFILE", ".pgpass"},
	{"XAUTHORITY", ".Xauthority"},
	{"NPM_CONFIG_USERCONFIG", ".npmrc"},
	{"npm_config_userconfig", ".npmrc"},
	{"CARGO_HOME", ".cargo"},
	{"GRADLE_USER_HOME", ".gradle"},
	{"CODEX_HOME", ".codex"},
	{"CLAUDE_CONFIG_DIR", ".claude"},
	{"HISTFILE", ".bash_history"},
}

// neverHidden holds no secret, whatever points there: people link histories to
// /dev/null, and Nix links settings into a store that everyone can read.
var neverHidden = []string{"/dev", "/nix/store"}

// protectedAtTop is relative to the workspace and to each granted folder.
var protectedAtTop = []pathList{
	{whyRepository, []string{".git"}},
	{whyOwn, []string{".sbx.toml"}},
	{"agents' settings are read-only", []string{".agents", ".claude", ".codex", ".cursor", ".gemini", ".vtcode", ".mcp.json"}},
}

const (
	whyRepository = "repositories are read-only"
	whyOwn        = "sbx's own files are read-only"
)

// harmlessDevices hold nothing of anyone else's. /dev/tty is the opener's
// own terminal, and /dev/ptmx makes a new one.
var harmlessDevices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx"}

// kernelFolders are never writable: root owns the switches in them.
var kernelFolders = []string{"/proc", "/sys"}
