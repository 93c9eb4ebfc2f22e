package policy

import (
	"slices"
	"strings"
)

// environ is a list of NAME=VALUE in which the last of a name counts.
type environ []string

func (e environ) get(name string) string { return Getenv(e, name) }

// Setenv returns env with these NAME=VALUE entries in place of its own.
func Setenv(env, entries []string) []string { return environ(env).withAll(entries) }

// Getenv returns the last value of name in a list of NAME=VALUE, or "".
func Getenv(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if len(entry) > len(name) && entry[len(name)] == '=' && strings.HasPrefix(entry, name) {
			return entry[len(name)+1:]
		}
	}
	return ""
}

func (e environ) with(name, value string) environ {
	entry := name + "=" + value
	e = slices.DeleteFunc(e, func(old string) bool { return strings.HasPrefix(old, entry[:len(name)+1]) })
	return append(e, entry)
}

// withAll is with for each NAME=VALUE of entries. It leaves e as it is.
func (e environ) withAll(entries []string) environ {
	last := make(map[string]int, len(entries))
	for i, entry := range entries {
		if name, _, ok := strings.Cut(entry, "="); ok {
			last[name] = len(e) + i
		}
	}
	all := make(environ, 0, len(e)+len(last))
	for i, entry := range slices.Concat(e, entries) {
		name, _, _ := strings.Cut(entry, "=")
		if at, set := last[name]; set && at == i || !set && i < len(e) {
			all = append(all, entry)
		}
	}
	return all
}

// knownNames pass into the sandbox. A * stands for any ending.
var knownNames = []struct{ why, names string }{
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

// Parts of a name that mark a credential: anywhere in it, or as a whole word.
var (
	secretParts = []string{"TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "APIKEY"}
	secretWords = []string{"KEY", "AUTH", "PASS", "OTP", "COOKIE"}
	// secretTexts mark one in a value, such as -Dhttp.proxyPassword=x.
	secretTexts = []string{"PASSWORD=", "TOKEN=", "SECRET=", "AUTHORIZATION:", "TOKEN:"}
)

const (
	gitConfigPrefix = "GIT_CONFIG_"
	// carriedPrefix takes a loader control past the helper's own loader.
	carriedPrefix = "SBX_CARRY_"
)

func isKnown(name string) bool {
	for _, group := range knownNames {
		// Only the words that start as the name does are looked at.
		for names, start := group.names, name[:min(len(name), 2)]; start != ""; {
			at := strings.Index(names, start)
			if at < 0 {
				break
			}
			known, rest, _ := strings.Cut(names[at:], " ")
			prefix, open := strings.CutSuffix(known, "*")
			if (at == 0 || names[at-1] == ' ') && (name == known || open && strings.HasPrefix(name, prefix)) {
				return true
			}
			names = rest
		}
	}
	return false
}

func isLoaderControl(name string) bool {
	return strings.HasPrefix(name, "LD_") || strings.HasPrefix(name, "DYLD_")
}

func looksSecret(name, value string) bool {
	name, value = strings.ToUpper(name), strings.ToUpper(value)
	if slices.ContainsFunc(secretTexts, func(text string) bool { return strings.Contains(value, text) }) || hasLogin(value) {
		return true
	}
	if strings.HasPrefix(name, gitConfigPrefix) {
		// The KEY in GIT_CONFIG_KEY_0 is no secret; a header that it names is.
		return strings.HasSuffix(value, ".EXTRAHEADER")
	}
	return slices.ContainsFunc(secretParts, func(part string) bool { return strings.Contains(name, part) }) ||
		hasSecretWord(name) ||
		// Proxies may be written without a scheme.
		strings.HasSuffix(name, "_PROXY") && strings.Contains(value, "@")
}

func hasSecretWord(name string) bool {
	for word := range strings.SplitSeq(name, "_") {
		if slices.Contains(secretWords, word) {
			return true
		}
	}
	return false
}

// hasLogin finds a URL with a password, or a web URL with a token for a user name.
func hasLogin(upper string) bool {
	for {
		before, after, found := strings.Cut(upper, "://")
		if !found {
			return false
		}
		authority := after[:strings.IndexAny(after+"/", "/ ")]
		if at := strings.LastIndexByte(authority, '@'); at >= 0 && (strings.Contains(authority[:at], ":") || !strings.HasSuffix(before, "SSH")) {
			return true
		}
		upper = after
	}
}

// passes reports whether the user named the variable.
func (p Policy) passes(name string) bool {
	return slices.ContainsFunc(p.Env, func(entry string) bool {
		passed, _, _ := strings.Cut(entry, "=")
		return passed == name
	})
}

// filter keeps the variables that the command may see, and those that also chooses.
func (p Policy) filter(env []string, also func(name string) bool) environ {
	passed := make(map[string]bool, len(p.Env)) // an env file can name thousands
	for _, name := range p.WithoutValues().Env {
		passed[name] = true
	}
	dropGitConfig := slices.ContainsFunc(env, func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		return strings.HasPrefix(name, gitConfigPrefix) && !passed[name] && looksSecret(name, value)
	})
	open := p.Net && len(p.AllowHosts) == 0
	kept := make(environ, 0, len(env)+len(toolchains))
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		switch {
		case passed[name], also(name):
		case dropGitConfig && strings.HasPrefix(name, gitConfigPrefix):
			continue // git refuses to start with a part of them
		case !isKnown(name) && (!open || !slices.Contains(proxyNames, name)), looksSecret(name, value):
			continue
		}
		kept = append(kept, entry)
	}
	return kept
}

// HelperEnv returns the part of env that the helper needs, with the values that
// the policy sets. For a policy that does not confine, that is all of it.
func (p Policy) HelperEnv(env []string) []string {
	all := environ(env).withAll(p.Env)
	if !p.Confines() {
		return all
	}
	kept := p.filter(all, func(name string) bool {
		return p.UsesProxy() && slices.Contains(proxyNames, name) || p.binds(name) ||
			slices.ContainsFunc(movedHomes, func(moved movedHome) bool { return moved.variable == name })
	})
	for i, entry := range kept {
		if isLoaderControl(entry) {
			kept[i] = carriedPrefix + entry
		}
	}
	return kept.with("SBX_SANDBOX", string(p.Name()))
}

// CommandEnv returns the command's environment.
func (r *Resolved) CommandEnv() []string {
	all := slices.Clone(r.env)
	for i, entry := range all {
		if carried, ok := strings.CutPrefix(entry, carriedPrefix); ok && isLoaderControl(carried) {
			all[i] = carried
		}
	}
	env := r.Policy.withoutCredentials(r.Policy.filter(all, func(string) bool { return false }))
	set := func(name, value string) {
		if !r.Policy.passes(name) {
			env = env.with(name, value)
		}
	}
	if r.temp != "" {
		// The TMPDIR that came in is not writable, passed on purpose or not.
		env = env.with("TMPDIR", r.temp)
		set("TMP", r.temp)
		set("TEMP", r.temp)
		set("TMPPREFIX", r.temp+"/zsh")
	}
	if r.Policy.Ask {
		set("GIT_OPTIONAL_LOCKS", "0") // or git status would raise a question
	}
	for _, s := range r.settings {
		if strings.HasPrefix(s.value, " ") {
			env = env.with(s.name, strings.TrimSpace(env.get(s.name)+s.value))
		} else {
			set(s.name, s.value)
		}
	}
	// Node does not start without a script that it is told to load.
	if r.preload != "" && exists(r.preload) {
		quoted := strings.ReplaceAll(strings.ReplaceAll(r.preload, `\`, `\\`), `"`, `\"`)
		env = env.with("NODE_OPTIONS", strings.TrimSpace(env.get("NODE_OPTIONS")+` --require "`+quoted+`"`))
	}
	return env.with("SBX_SANDBOX", string(r.Policy.Name()))
}
