package resolve

// homeList is a set of paths, with blanks between them, that stay readable in a closed
// home. A path is relative to the home, and may have a * in its last name, or is a variable that names one ($).
type homeList struct{ who, paths string }

// openInHome names only what holds programs, downloads and harmless settings:
// where a tool keeps a login beside these, the entry is a part of its directory.
// Package toolchain adds the downloads of the tools that it gives a cache.
var openInHome = []homeList{
	{"Go", "$GOROOT sdk/go* .gvm .goenv .g/go .g/versions .config/go/env"},
	{"Rust", "$RUSTUP_HOME .rustup"},
	{"Node's version managers", "$NVM_DIR $VOLTA_HOME $FNM_DIR .nvm .config/nvm .volta .fnm .local/share/fnm .local/share/nvm .nodenv .nvs " +
		"n/bin n/lib n/include n/n .n"},
	{"Node's global packages", ".npm-global/bin .npm-global/lib .npm-packages/bin .npm-packages/lib .node_modules .yarn/bin .yarn/releases .config/yarn/global"},
	{"Bun, Deno and Electron", ".bun/bin .bun/install .deno/bin .electron-gyp .node-gyp .cache/electron"},
	{"Python's installations", "$PYENV_ROOT .pyenv .local/lib .local/share/uv/python .local/share/uv/tools .rye/py .rye/self .rye/tools .local/share/pdm/python"},
	{"Python's environments", "$VIRTUAL_ENV $WORKON_HOME .virtualenvs .local/share/virtualenvs .local/share/virtualenv .cache/pypoetry/virtualenvs " +
		".local/share/pypoetry/venv .local/share/hatch .local/pipx/venvs .local/pipx/shared .local/share/pipx"},
	{"conda and pixi", "$CONDA_PREFIX .conda/envs .conda/pkgs .conda/environments.txt .pixi/bin .pixi/envs .local/share/mamba/envs .local/share/mamba/pkgs " +
		"micromamba/envs micromamba/pkgs miniconda3 anaconda3 miniforge3 mambaforge"},
	{"Java", "$JAVA_HOME $MAVEN_HOME $M2_HOME $GRADLE_HOME $SDKMAN_DIR .sdkman .jdks .jenv .jabba .jbang/bin .jbang/cache .konan"},
	{"Scala", ".sbt/boot .sbt/launchers .ivy2/cache .ivy2/local .cache/coursier .local/share/coursier"},
	{"Android and Flutter", "$ANDROID_HOME $ANDROID_SDK_ROOT $FLUTTER_ROOT Android/Sdk .pub-cache/bin .pub-cache/hosted .pub-cache/global_packages fvm/versions"},
	{".NET", ".dotnet/dotnet .dotnet/host .dotnet/sdk .dotnet/sdk-manifests .dotnet/shared .dotnet/packs .dotnet/templates .dotnet/metadata .dotnet/tools " +
		".nuget/packages"},
	{"Ruby", "$RBENV_ROOT .rbenv .rvm .rubies .gem/ruby .gem/specs .gem/gems .gem/specifications .gem/extensions .local/share/gem/ruby .local/share/gem/specs"},
	{"PHP", ".phpenv .phpbrew .composer/vendor .config/composer/vendor"},
	{"Elixir and Erlang", ".mix/archives .mix/escripts .mix/elixir .hex/packages .kiex .kerl/installs"},
	{"Perl", "$PERLBREW_ROOT perl5 .perlbrew .plenv"},
	{"Haskell, OCaml and Lean", ".ghcup .cabal/bin .cabal/packages .cabal/store .local/state/cabal .stack/programs .stack/snapshots .opam .elan"},
	{"C and C++", "$VCPKG_ROOT .conan2/p .conan2/profiles .conan/data .local/include .local/lib64 .local/libexec .platformio/packages .platformio/penv .espressif/tools"},
	{"other languages", ".julia/juliaup .julia/packages .julia/artifacts .julia/compiled .julia/environments .juliaup .local/share/swiftly .zvm .luarocks/lib " +
		".luarocks/share .nimble/pkgs2 .choosenim R/*-library"},
	{"asdf", ".asdf/bin .asdf/lib .asdf/libexec .asdf/installs .asdf/plugins .asdf/shims .asdfrc"},
	{"mise", "$MISE_DATA_DIR .local/share/mise .local/state/mise/trusted-configs"},
	{"other version managers", ".proto/bin .proto/shims .proto/tools .proto/plugins .pkgx .vfox/cache .vfox/sdks .local/share/aquaproj-aqua .tfenv .linuxbrew"},
	{"Nix and Guix, whose profiles are links into a store", ".nix-profile .local/state/nix/profiles .guix-profile"},
	{"the scripts that an agent's commands run", ".agents/skills .claude/skills .claude/hooks .claude/plugins/cache .codex/skills .gemini/skills"},
	{"git", ".gitignore .gitignore_global .gitattributes .config/git .config/git/ignore .config/git/attributes"},
	{"the terminal and fonts", ".inputrc .terminfo .dircolors .config/fontconfig .fonts .local/share/fonts .local/share/man"},
}

// openInMacHome adds to openInHome on macOS.
var openInMacHome = []homeList{
	{"toolchains", "Library/Python Library/Java/JavaVirtualMachines Library/Android/sdk Library/Developer/Toolchains Library/Caches/Coursier " +
		"Library/Caches/pypoetry/virtualenvs"},
	{"fonts and the text encoding", "Library/Fonts .CFUserTextEncoding"},
}

// openInMacSupport is relative to Library/Application Support, whose name has a blank.
var openInMacSupport = []string{"fnm", "go/env", "pypoetry/venv", "Coursier"}

// openIfPlain are settings whose tools stop, or go wrong, if they cannot read them, and
// which can hold a secret. Each stays readable only while it shows no sign of one.
var openIfPlain = []homeList{
	{"version managers", ".config/mise/config.toml .config/mise/settings.toml .proto/.prototools .sdkmanrc"},
	{"package managers", ".condarc .mambarc .config/conda/.condarc .gemrc .config/uv/uv.toml .config/pip/pip.conf .pip/pip.conf .config/pypoetry/config.toml"},
	{"a login shell's end", ".bash_logout"},
	{"build tools and others", ".mavenrc .bazelrc .wgetrc .curlrc .ripgreprc .rspec .Rprofile .config/ruff/ruff.toml .config/ccache/ccache.conf " +
		".config/rustfmt/rustfmt.toml .config/flake8 .config/black"},
}

// signsOfSecrets are looked for in lower case. "[env" starts mise's variables, and "/t/" a token in conda's channels.
var signsOfSecrets = []string{"token", "secret", "pass", "auth", "key", "credential", "bearer", "cookie", "user", "@", "?", "[env", "env.", "/t/"}

// openAbove is what tools look for in each directory above a project, the home included.
var openAbove = []homeList{
	{"sbx itself, when it runs inside", ".sbx.toml"},
	{"versions", ".tool-versions .nvmrc .node-version .python-version .ruby-version .java-version .go-version rust-toolchain rust-toolchain.toml global.json"},
	{"projects", "package.json node_modules pnpm-workspace.yaml tsconfig.json Cargo.toml go.mod go.work go.work.sum pyproject.toml Directory.Build.props"},
	{"formatters and linters", ".editorconfig .prettierrc .prettierrc.json .browserslistrc .eslintrc.json .clang-format .clang-tidy rustfmt.toml .rustfmt.toml " +
		"clippy.toml ruff.toml .golangci.yml .rubocop.yml .ignore"},
}

// openAboveIfPlain is openAbove for files that can hold a secret.
var openAboveIfPlain = []homeList{{"mise, proto and cargo", "mise.toml .mise.toml .prototools .cargo/config.toml"}}

// workTreeMarkers lie at the top of a work tree.
var workTreeMarkers = []string{".git", ".hg", ".jj", ".sl", ".svn"}

// gitNamedPaths are the settings of git that name a file or directory which it needs.
var gitNamedPaths = []string{"core.excludesfile", "core.attributesfile", "core.hookspath", "commit.template", "init.templatedir", "blame.ignorerevsfile"}

// programDirs are the names of the PATH entries that are readable whole. Any
// other name may be a directory of documents, so only its programs are.
var programDirs = []string{"bin", "sbin", ".bin", "shims", "condabin"}

// besidePrograms is what the programs in PREFIX/bin need of PREFIX.
var besidePrograms = []string{"lib", "lib64", "libexec", "include", "share", "pyvenv.cfg", "package.json", "node_modules", "dist"}

// toolchainMarkers show that all of PREFIX is a toolchain: Go, a JDK, conda, Maven, Zig, Flutter.
// One of each pair lies directly in it, so a run that planted both could read it all.
var toolchainMarkers = [][2]string{
	{"VERSION", "pkg/tool"}, {"release", "lib/modules"}, {"conda-meta", "conda-meta/history"}, {"boot", "bin/m2.conf"},
	{"zig", "lib/std"}, {"packages", "bin/flutter"},
}

// installRoots hold one directory for each tool that an installer has unpacked.
var installRoots = []string{".local/share", ".local/opt", "opt", ".opt"}

// systemDirs belong to the system, though some service accounts have one for a home.
var systemDirs = []string{"/bin", "/boot", "/dev", "/etc", "/lib", "/lib64", "/opt", "/proc", "/run", "/sbin", "/sys", "/usr", "/var",
	"/usr/bin", "/usr/sbin", "/usr/lib", "/usr/local", "/usr/share"}
