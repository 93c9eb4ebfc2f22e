package toolconfig

// file is one settings file of one tool. Lists are separated by blanks, and their
// patterns are matched by [node.is].
type file struct {
	why string
	// paths are relative to the home directory, in the order in which the tool reads them.
	paths string
	// variables name the file in place of paths. In the sandbox they name the copy.
	variables string
	// base is a variable that moves the first directory of each path.
	base string
	// copy is the copy's name. One under configDir is found through XDG_CONFIG_HOME, and
	// package toolchain takes one with no variable to where its tool looks.
	copy   string
	format format

	// secrets are settings that hold one, though their names do not say so, and harmless
	// the opposite. The names of the settings in free are the user's own and tell nothing.
	secrets, harmless, free string
	// owner returns the URL of the server that gets a secret, or "".
	owner func(*stripper, *node) string
	// challenged is set if the tool sends a secret only to a server that has asked for one.
	// Its copy is then the same under most policies, so runs can share it.
	challenged bool
	// proxies and authorities would override the variables by which sbx names its own.
	proxies, authorities string
}

const (
	configDir = "config/"

	npmHarmless    = "auth-type always-auth token-description"
	npmProxies     = "proxy http-proxy https-proxy noproxy no-proxy httpProxy httpsProxy noProxy"
	npmAuthorities = "cafile ca ca[] ca/*"

	// public are the settings of any tool that look random, and are keys or digests that everyone may know.
	public = "user/*/signingkey GOSUMDB ssh/known-hosts/* rev checksum fingerprint"
)

var files = [...]file{
	{why: "npm, pnpm, Bun and Yarn 1", paths: ".npmrc", variables: "npm_config_userconfig NPM_CONFIG_USERCONFIG", copy: ".npmrc",
		format: npmFormat{}, owner: npmOwner, harmless: npmHarmless, proxies: npmProxies, authorities: npmAuthorities},
	{why: "pnpm up to 10", paths: "Library/Preferences/pnpm/rc .config/pnpm/rc", copy: configDir + "pnpm/rc",
		format: npmFormat{}, owner: npmOwner, harmless: npmHarmless, proxies: npmProxies, authorities: npmAuthorities},
	{why: "pnpm login", paths: "Library/Preferences/pnpm/auth.ini .config/pnpm/auth.ini", copy: configDir + "pnpm/auth.ini",
		format: npmFormat{}, owner: npmOwner, harmless: npmHarmless, proxies: npmProxies, authorities: npmAuthorities},
	{why: "pnpm from 11", paths: "Library/Preferences/pnpm/config.yaml .config/pnpm/config.yaml", copy: configDir + "pnpm/config.yaml",
		format: yamlFormat{}, owner: nearestURL, proxies: npmProxies, authorities: npmAuthorities},
	{why: "Yarn 1", paths: ".yarnrc", copy: ".yarnrc",
		format: yarnFormat{}, owner: npmOwner, harmless: npmHarmless, proxies: npmProxies, authorities: npmAuthorities},
	{why: "Yarn from 2", paths: ".yarnrc.yml", copy: ".yarnrc.yml",
		format: yamlFormat{}, owner: nearestURL, proxies: npmProxies, authorities: "httpsCaFilePath caFilePath"},
	{why: "Bun", paths: ".bunfig.toml .config/.bunfig.toml", copy: configDir + ".bunfig.toml",
		format: tomlFormat{}, owner: nearestURL, authorities: npmAuthorities},

	{why: "pip", paths: ".pip/pip.conf .config/pip/pip.conf", variables: "PIP_CONFIG_FILE", copy: "pip.conf",
		format: pipFormat{}, harmless: "keyring-provider", proxies: "proxy", authorities: "cert"},
	{why: "uv", paths: ".config/uv/uv.toml", copy: configDir + "uv/uv.toml",
		format: tomlFormat{}, harmless: "keyring-provider authenticate cache-keys", free: "extra-build-variables/*/*",
		proxies: "http-proxy https-proxy no-proxy no-proxy/*"},

	{why: "go env -w", paths: ".config/go/env", variables: "GOENV", copy: "go.env", format: goFormat{}},

	{why: "cargo", paths: ".cargo/config.toml", base: "CARGO_HOME", copy: cargoConfig, format: tomlFormat{},
		owner: cargoOwner, challenged: true, harmless: cargoHarmless, proxies: "http/proxy", authorities: "http/cainfo"},
	{why: "cargo before 1.39", paths: ".cargo/config", base: "CARGO_HOME", copy: cargoOldConfig, format: tomlFormat{},
		owner: cargoOwner, challenged: true, harmless: cargoHarmless, proxies: "http/proxy", authorities: "http/cainfo"},
	{why: "cargo login", paths: ".cargo/credentials .cargo/credentials.toml", base: "CARGO_HOME", copy: "cargo/credentials.toml",
		format: tomlFormat{}, secrets: "*", owner: cargoOwner, challenged: true},

	{why: "Maven", paths: ".m2/settings.xml", copy: "maven/settings.xml", format: xmlFormat{},
		secrets: "httpHeaders/property/value", free: "properties/* server/configuration/*", harmless: "httpHeaders/property/name",
		owner: mavenOwner, challenged: true, proxies: "settings/proxies"},
	{why: "Gradle", paths: ".gradle/gradle.properties", base: "GRADLE_USER_HOME", copy: "gradle/gradle.properties",
		format: propertiesFormat{}, free: "* !org.gradle.* !kotlin.* !android.* !systemProp.http*",
		owner: gradleOwner, challenged: true, proxies: "systemProp.http*.*proxy*"},
	{why: "NuGet", paths: ".nuget/NuGet/NuGet.Config", copy: "nuget/NuGet.Config", format: xmlFormat{},
		secrets: "apikeys/add/*", harmless: "add/key ValidAuthenticationTypes", owner: nugetOwner, challenged: true, proxies: "*_proxy*"},

	{why: "git", paths: ".config/git/config .gitconfig", variables: "GIT_CONFIG_GLOBAL", copy: "gitconfig", format: gitFormat{},
		secrets: "extraheader", owner: nearestURL, proxies: "proxy", authorities: "sslcainfo",
		harmless: "credential/*/* alias/*/* gpg/*/* http/*/proxyauthmethod http/*/sslkey http/*/cookiefile"},
}

const (
	cargoConfig, cargoOldConfig = "cargo/config.toml", "cargo/config"
	cargoHarmless               = "credential-provider credential-provider/* global-credential-providers/* credential-alias/* credential-alias/*/*"
)

// urlVariables name registries, by URLs that may hold a login.
var urlVariables = []struct{ why, names string }{
	{"Go", "GOPROXY"},
	{"pip", "PIP_INDEX_URL PIP_EXTRA_INDEX_URL"},
	{"uv", "UV_INDEX UV_DEFAULT_INDEX UV_INDEX_URL UV_EXTRA_INDEX_URL"},
	{"npm and its kin", "npm_config_registry NPM_CONFIG_REGISTRY pnpm_config_registry BUN_CONFIG_REGISTRY COREPACK_NPM_REGISTRY"},
}
