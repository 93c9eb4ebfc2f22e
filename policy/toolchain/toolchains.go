package toolchain

import "cmp"

// toolchain is all that sbx knows about one directory of one tool. The user's own
// directory is never written, since whatever a command planted there would later
// run outside: the tool gets a directory in the sandbox's cache, with links to
// what the user has already downloaded.
type toolchain struct {
	why string
	// dir is relative to the sandbox's cache.
	dir string
	// variable moves the tool's directory. So does synonym, which is only changed if it is set.
	variable, synonym string
	// usual is the user's directory, relative to the home directory, and macUsual is
	// the same on macOS if it differs. locate finds one that a settings file moves.
	usual, macUsual string
	locate          func(*planner) string
	// moved lists the user's settings that move it too: see movedBySettings.
	moved string
	// used is set for a tool that can work from a directory that it cannot write.
	// It stays on the user's, which keeps its builds warm, until the policy lets
	// it download or this path in the cache shows that it has.
	used string
	// link lists globs in the user's directory that are linked into the tool's.
	link []string
	// lock lists files at the top of the workspace, and locked shares what the first
	// of them names. Linking a whole store would cost too much for each workspace.
	lock   string
	locked func(s *sharing, lock string)
	// changes are the paths in the user's directory that a download touches.
	changes []string
	// adjust does what the fields above cannot say.
	adjust func(*toolSetup)
	// installed lists what stays readable of the user's directory (./) in a closed
	// home. Package resolve has the table of all else.
	installed string
}

var toolchains = []toolchain{
	{why: "most tools that have no variable of their own", dir: "xdg", variable: "XDG_CACHE_HOME"},

	{why: "Go's compiled packages and test results", dir: "go-build", variable: "GOCACHE"},
	{why: "Go keeps the checksum database's state and installed programs here, whatever GOMODCACHE says",
		dir: "go", variable: "GOPATH", locate: goPath, used: "go/pkg/mod/cache",
		link: []string{"bin/*", "src"}, changes: []string{"bin"}, installed: "./bin"},
	{why: "Go's modules", dir: "go/pkg/mod", variable: "GOMODCACHE", locate: goModules, used: "go/pkg/mod/cache",
		link: []string{"golang.org/toolchain@*", "cache/download/golang.org/toolchain/@v/*hash",
			"cache/download/sumdb/*/lookup/golang.org/toolchain@*", "cache/download/sumdb/*/tile"},
		lock: "go.sum", locked: shareGoModules, changes: []string{"golang.org"}, adjust: adjustGoProxy, installed: "./"},

	{why: "cargo's crates", dir: "cargo", variable: "CARGO_HOME", usual: ".cargo", used: "cargo/.package-cache",
		link: []string{"bin/*", "git/db/*", "git/checkouts/*/*"},
		lock: "Cargo.lock", locked: shareCrates, changes: []string{"bin", ".global-cache"}, adjust: adjustCargo,
		installed: "./bin ./registry ./git ./config ./config.toml ./env"},

	{why: "npm's downloads and logs", dir: "npm", variable: "npm_config_cache", synonym: "NPM_CONFIG_CACHE", usual: ".npm", moved: ".npmrc:cache",
		lock: "package-lock.json", locked: shareNpmPackages, changes: []string{"_cacache/tmp"},
		installed: "./_cacache"},
	{why: "pnpm would put a store into the workspace", dir: "pnpm", variable: "PNPM_HOME", usual: ".local/share/pnpm", macUsual: "Library/pnpm",
		installed: "./"},
	{why: "pnpm's packages", dir: "pnpm/store", variable: "pnpm_config_store_dir", locate: pnpmStore,
		lock: "pnpm-lock.yaml", locked: sharePnpmPackages, adjust: adjustPnpm, installed: "./"},
	{why: "what pnpm knows of registries", dir: "xdg/pnpm", usual: ".cache/pnpm", macUsual: "Library/Caches/pnpm",
		lock: "pnpm-lock.yaml", locked: sharePnpmMetadata, changes: []string{"lockfile-verified.jsonl"}, installed: "./"},
	{why: "Bun's packages", dir: "bun", variable: "BUN_INSTALL_CACHE_DIR", locate: bunCache,
		lock: "bun.lock", locked: shareBunPackages, installed: "./"},
	{why: "Deno's modules", dir: "deno", variable: "DENO_DIR", usual: ".cache/deno", macUsual: "Library/Caches/deno",
		lock: "deno.lock deno.json deno.jsonc", locked: shareDenoModules, changes: []string{"node_analysis_cache_v2-wal", "dep_analysis_cache_v2-wal"},
		adjust: adjustDeno, installed: "./npm ./remote"},
	{why: "Yarn 1's downloads; its variable would also move the cache that later Yarns keep in the project",
		dir: "xdg/yarn", synonym: "YARN_CACHE_FOLDER", usual: ".cache/yarn",
		lock: "yarn.lock", locked: shareYarnPackages, changes: []string{"v6"}, adjust: adjustYarn, installed: "./"},
	{why: "the downloads of Yarn 2 and later", dir: "yarn", variable: "YARN_GLOBAL_FOLDER", usual: ".yarn/berry", moved: ".yarnrc.yml:globalFolder",
		used: "yarn/cache", lock: "yarn.lock", locked: shareYarnPackages, changes: []string{"cache"}, adjust: adjustYarnBerry, installed: "./"},
	{why: "the package managers that Corepack has fetched", dir: "corepack", variable: "COREPACK_HOME", usual: ".cache/node/corepack",
		used: "corepack/v1", link: []string{"v1/*/*"}, changes: []string{"v1"}, lock: "package.json", locked: shareCorepackDefaults,
		installed: "./"},
	{why: "Node's headers, for native modules", dir: "xdg/node-gyp", usual: ".cache/node-gyp", link: []string{"*"}, installed: "./"},

	{why: "Playwright's browsers", dir: "playwright", variable: "PLAYWRIGHT_BROWSERS_PATH",
		usual: ".cache/ms-playwright", macUsual: "Library/Caches/ms-playwright", used: "playwright/.Links", link: []string{"*-*"}, installed: "./"},
	{why: "Puppeteer's browsers", dir: "puppeteer", variable: "PUPPETEER_CACHE_DIR", usual: ".cache/puppeteer",
		used: "puppeteer/chrome", link: []string{"*/*"}, changes: []string{"chrome"}, installed: "./"},
	{why: "Chromium makes its profiles here, even a headless one's", dir: "chromium", variable: "CHROME_CONFIG_HOME"},
	{why: "Cypress's application", dir: "xdg/Cypress", synonym: "CYPRESS_CACHE_FOLDER", usual: ".cache/Cypress",
		link: []string{"*/Cypress"}, installed: "./"},

	{why: "pip's downloads and wheels", dir: "pip", variable: "PIP_CACHE_DIR"},
	{why: "uv stops at a cache that it cannot write", dir: "uv", variable: "UV_CACHE_DIR", usual: ".cache/uv", moved: "config/uv/uv.toml:cache-dir",
		lock: "uv.lock pyproject.toml requirements.txt", locked: shareUvPackages, changes: []string{"archive-v0"}, adjust: adjustUv, installed: "./"},
	{why: "uvx locks the directory of installed tools", dir: "uv-tools", variable: "UV_TOOL_DIR", usual: ".local/share/uv/tools", link: []string{"[^.]*"}, installed: "./"},
	{why: "pre-commit's hooks and their environments", dir: "xdg/pre-commit", synonym: "PRE_COMMIT_HOME", usual: ".cache/pre-commit",
		lock: ".pre-commit-config.yaml", locked: sharePreCommit, changes: []string{"db.db"}, installed: "./"},

	{why: "dotnet and NuGet keep their state in a home directory", dir: "dotnet", variable: "DOTNET_CLI_HOME",
		locate: func(pl *planner) string { return cmp.Or(pl.env.Get("DOTNET_CLI_HOME"), pl.home) }, adjust: adjustDotnet},
	{why: "NuGet's packages", dir: "nuget", variable: "NUGET_PACKAGES", usual: ".nuget/packages", adjust: adjustNuGet, installed: "./"},

	{why: "Maven's artifacts", dir: "maven/.m2", variable: "MAVEN_USER_HOME", usual: ".m2",
		link: []string{"toolchains.xml", "wrapper/dists/*/*"}, changes: []string{"wrapper/dists"}, adjust: adjustMaven,
		installed: "./repository ./wrapper ./toolchains.xml"},
	{why: "Maven's artifacts, where its settings have moved them", locate: mavenDownloads, installed: "./"},
	{why: "Gradle's caches, locks and daemons", dir: "gradle", variable: "GRADLE_USER_HOME", usual: ".gradle",
		link:    []string{"init.gradle", "init.gradle.kts", "init.d", "jdks/*", "wrapper/dists/*/*/*"},
		changes: []string{"jdks", "wrapper/dists"}, adjust: adjustGradle,
		installed: "./caches/modules-2 ./wrapper ./jdks"},

	{why: "ccache's objects", dir: "ccache", variable: "CCACHE_DIR"},
	{why: "clang's compiled modules", dir: "clang", variable: "CLANG_MODULE_CACHE_PATH"},
}
