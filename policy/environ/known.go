package environ

import "strings"

// nameTable lists names by the reason that they share. A * stands for any ending.
type nameTable []struct{ why, names string }

// knownNames pass into the sandbox, less their secret parts, under --strict-env too.
var knownNames = nameTable{
	{"who and where", "PATH HOME USER LOGNAME SHELL PWD OLDPWD SHLVL HOSTNAME TZ TMPDIR TMP TEMP MANPATH INFOPATH WORKSPACE_DIR " +
		"XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_CACHE_HOME XDG_CONFIG_DIRS XDG_DATA_DIRS SBX_WORKSPACE"},
	{"terminal", "TERM TERMINFO TERMINFO_DIRS TERM_PROGRAM TERM_PROGRAM_VERSION COLORTERM COLUMNS LINES " +
		"NO_COLOR FORCE_COLOR CLICOLOR CLICOLOR_FORCE LS_COLORS PAGER LESS EDITOR VISUAL"},
	{"locale", "LANG LANGUAGE LC_* LOCALE_ARCHIVE"},
	{"automation", "CI DEBIAN_FRONTEND SOURCE_DATE_EPOCH"},
	{"certificates", "SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO NIX_SSL_CERT_FILE"},
	{"C and its build tools", "CC CXX CPP AR AS LD NM RANLIB STRIP FC CFLAGS CXXFLAGS CPPFLAGS LDFLAGS LDLIBS LIBS FFLAGS CPATH " +
		"C_INCLUDE_PATH CPLUS_INCLUDE_PATH LIBRARY_PATH PKG_CONFIG* CMAKE_* CTEST_* MAKEFLAGS MAKELEVEL ACLOCAL_PATH " +
		"ASAN_OPTIONS LSAN_OPTIONS TSAN_OPTIONS UBSAN_OPTIONS SDKROOT DEVELOPER_DIR MACOSX_DEPLOYMENT_TARGET " +
		"NIX_CC NIX_CFLAGS_COMPILE NIX_LDFLAGS OMP_NUM_THREADS"},
	{"Go", "GO111MODULE GOAMD64 GOARCH GOARM GOARM64 GOBIN GOCACHE GODEBUG GOENV GOEXPERIMENT GOFIPS140 GOFLAGS GOGC GOINSECURE " +
		"GOMAXPROCS GOMEMLIMIT GOMODCACHE GONOPROXY GONOSUMDB GOOS GOPATH GOPRIVATE GOPROXY GORACE GOROOT GOSUMDB " +
		"GOTOOLCHAIN GOTRACEBACK GOVCS GOWORK CGO_*"},
	{"Rust", "CARGO_* RUSTUP_* RUSTC RUSTFLAGS RUSTDOCFLAGS RUST_BACKTRACE RUST_LOG RUST_MIN_STACK RUST_TEST_THREADS"},
	{"JavaScript", "NODE_ENV NODE_OPTIONS NODE_PATH NVM_DIR NVM_BIN VOLTA_HOME PNPM_HOME BUN_INSTALL COREPACK_HOME " +
		"npm_config_* NPM_CONFIG_* YARN_* PLAYWRIGHT_BROWSERS_PATH PUPPETEER_CACHE_DIR PUPPETEER_EXECUTABLE_PATH " +
		"CYPRESS_CACHE_FOLDER CHROME_BIN COREPACK_NPM_REGISTRY"},
	{"Python", "PYTHON* VIRTUAL_ENV PYENV_* CONDA_PREFIX CONDA_DEFAULT_ENV PIP_* UV_* PYTEST_ADDOPTS"},
	{"Java", "JAVA_HOME JAVA_OPTS JAVA_TOOL_OPTIONS JDK_JAVA_OPTIONS CLASSPATH MAVEN_HOME MAVEN_OPTS MAVEN_ARGS M2_HOME " +
		"GRADLE_HOME GRADLE_OPTS GRADLE_USER_HOME GRADLE_RO_DEP_CACHE MAVEN_USER_HOME ANDROID_HOME SDKMAN_DIR"},
	{"other toolchains", "GEM_HOME GEM_PATH RBENV_ROOT RBENV_VERSION RUBYLIB RUBYOPT PERL5LIB DOTNET_ROOT " +
		"ASDF_DIR ASDF_DATA_DIR MISE_DATA_DIR HOMEBREW_PREFIX"},
	{"GPUs", "CUDA_HOME CUDA_PATH CUDA_VISIBLE_DEVICES HIP_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES ROCM_PATH"},
	{"git", "GIT_AUTHOR_* GIT_COMMITTER_* GIT_CONFIG_* GIT_EDITOR GIT_PAGER GIT_EXEC_PATH GIT_TERMINAL_PROMPT GIT_OPTIONAL_LOCKS"},
}

// proxyNames name the user's own proxy. With an allowlist only the helper gets
// them, with --net the command does, and otherwise they lead nowhere.
var proxyNames = []string{"http_proxy", "https_proxy", "all_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"}

// neverSecret hold random text or public keys, and nothing works without the first few.
const neverSecret = " PATH HOME PWD OLDPWD USER LOGNAME HOSTNAME TMPDIR LS_COLORS GOSUMDB COREPACK_INTEGRITY_KEYS "

// serviceNames stay unset. They lead to services outside, which programs do well without once they know that there are none.
var serviceNames = nameTable{
	{"the display", "DISPLAY WAYLAND_DISPLAY XAUTHORITY ICEAUTHORITY SESSION_MANAGER SWAYSOCK I3SOCK HYPRLAND_* NIRI_SOCKET " +
		"DESKTOP_STARTUP_ID XDG_ACTIVATION_TOKEN WINDOWID"},
	{"the login session", "DBUS_* AT_SPI_BUS_ADDRESS XDG_RUNTIME_DIR PULSE_SERVER PULSE_COOKIE PIPEWIRE_REMOTE NOTIFY_SOCKET JOURNAL_STREAM " +
		"INVOCATION_ID LISTEN_FDS LISTEN_PID MEMORY_PRESSURE_* SECURITYSESSIONID LaunchInstanceID XPC_* WSL_INTEROP"},
	{"agents that hold keys", "SSH_AUTH_SOCK SSH_AGENT_PID GPG_AGENT_INFO GNOME_KEYRING_* KRB5CCNAME SSH_ASKPASS GIT_ASKPASS SUDO_ASKPASS"},
	{"terminals and editors", "TMUX TMUX_PANE STY ZELLIJ* KITTY_LISTEN_ON KITTY_PUBLIC_KEY WEZTERM_UNIX_SOCKET ALACRITTY_SOCKET GNOME_TERMINAL_* " +
		"KONSOLE_DBUS_* TERM_SESSION_ID ITERM_SESSION_ID WT_SESSION NVIM NVIM_LISTEN_ADDRESS VSCODE_IPC_* VSCODE_GIT_*"},
}

// has searches the text, which is quicker than making a map at each start.
func (t nameTable) has(name string) bool {
	for _, group := range t {
		if name != "" && groupHas(group.names, name) {
			return true
		}
	}
	return false
}

func groupHas(names, name string) bool {
	const shortest = 2
	start := name[:min(len(name), shortest)]
	for at := 0; ; at++ {
		i := strings.Index(names[at:], start)
		if i < 0 {
			return false
		}
		if at += i; at == 0 || names[at-1] == ' ' {
			listed, _, _ := strings.Cut(names[at:], " ")
			if prefix, open := strings.CutSuffix(listed, "*"); open && strings.HasPrefix(name, prefix) || listed == name {
				return true
			}
		}
	}
}

// IsKnown reports a name that passes under --strict-env too.
func IsKnown(name string) bool { return knownNames.has(name) }

func isLoaderControl(name string) bool {
	return strings.HasPrefix(name, "LD_") || strings.HasPrefix(name, "DYLD_")
}
