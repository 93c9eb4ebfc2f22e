package toolchain

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/sbx/sbx/policy/realpath"
)

// A lock file past these bounds is used as far as they reach.
const (
	maxLockFile = 32 << 20
	maxShared   = 200_000
)

// sharing lists what one tool gets of the user's downloads. Names are relative
// to the user's directory and to the tool's. Lock files come from the workspace,
// so a name may be anything.
type sharing struct {
	toolSetup
	files []SeedFile
}

func (s *sharing) plan(lock realpath.Result) []SeedFile {
	for _, pattern := range s.link {
		s.shareAll(pattern)
	}
	if lock.IsFile() && s.locked != nil {
		s.locked(s, s.readText(lock.Path))
	}
	return s.files
}

func (s *sharing) shareAll(pattern string) {
	for _, name := range s.glob(pattern) {
		// The tool opens its lock files for writing.
		if !strings.HasSuffix(name, ".lck") && !strings.HasSuffix(name, ".lock") {
			s.share(name)
		}
	}
}

func (s *sharing) glob(pattern string) []string {
	names, _ := fs.Glob(os.DirFS(s.user.Path), pattern) // the patterns are the table's
	return names
}

// has reports whether the user's directory holds the name.
func (s *sharing) has(name string) bool {
	return len(s.files) < maxShared && fs.ValidPath(name) && realpath.Exists(s.user.Path+"/"+name)
}

func (s *sharing) share(name string) {
	if s.has(name) {
		s.files = append(s.files, SeedFile{Path: s.dir + "/" + name, Link: s.user.Path + "/" + name})
	} else if len(s.files) < maxShared && fs.ValidPath(name) && realpath.Lstat(s.own+"/"+name).Mode&fs.ModeSymlink != 0 {
		// The user has deleted it, and cargo would write its download through the link.
		s.files = append(s.files, SeedFile{Path: s.dir + "/" + name})
	}
}

// copy is for a file that the tool changes in place.
func (s *sharing) copy(name string) {
	if !s.has(name) {
		return
	}
	if at := s.Follow(s.user.Path + "/" + name); at.IsFile() && s.policy.MayRead(at.Path) {
		s.files = append(s.files, SeedFile{Path: s.dir + "/" + name, Copy: at.Path})
	}
}

// readText returns "" for anything but a regular file that the command may read too.
func (pl *planner) readText(file string) string {
	at := pl.Follow(file)
	if !at.IsFile() || !pl.policy.MayRead(at.Path) {
		return ""
	}
	text, _ := realpath.ReadFile(at.Path, maxLockFile) // a part still names something to share
	return text
}

// shareGoModules links the archives that go.sum names. Unlike a proxy, that serves private modules too.
func shareGoModules(s *sharing, lock string) {
	for line := range strings.Lines(lock) {
		fields := strings.Fields(line)
		if len(fields) != 3 {
			continue
		}
		version, onlyMod := strings.CutSuffix(fields[1], "/go.mod")
		name := goCase("cache/download/" + fields[0] + "/@v/" + version)
		if onlyMod {
			s.share(name + ".mod")
			s.share(name + ".info")
		} else {
			s.share(name + ".zip")
			s.copy(name + ".ziphash")
		}
	}
}

// goCase spells a name as Go's cache does, for file systems that ignore case.
func goCase(name string) string {
	var spelled strings.Builder
	for _, c := range name {
		if unicode.IsUpper(c) {
			spelled.WriteByte('!')
		}
		spelled.WriteRune(unicode.ToLower(c))
	}
	return spelled.String()
}

// shareCrates links the archives that Cargo.lock names, and copies their part of each index.
func shareCrates(s *sharing, lock string) {
	registries := s.glob("registry/index/*")
	for _, index := range registries {
		s.copy(index + "/config.json")
	}
	var name string
	for line := range strings.Lines(lock) {
		key, value, _ := strings.Cut(line, " = ")
		if value = strings.Trim(value, "\"\r\n"); key == "name" {
			name = value
		} else if key == "version" && name != "" {
			for _, index := range registries {
				s.copy(index + "/.cache/" + crateIndexPath(strings.ToLower(name)))
				s.share("registry/cache/" + path.Base(index) + "/" + name + "-" + value + ".crate")
			}
		}
	}
}

func crateIndexPath(name string) string {
	switch len(name) {
	case 1:
		return "1/" + name
	case 2:
		return "2/" + name
	case 3:
		return "3/" + name[:1] + "/" + name
	}
	return name[:2] + "/" + name[2:4] + "/" + name
}

// digests yields the SHA-512 integrity values in text, in hex.
func digests(text string) iter.Seq[string] {
	const size = 88 // of 64 bytes in base64
	return func(yield func(string) bool) {
		for {
			var found bool
			if _, text, found = strings.Cut(text, "sha512-"); !found || len(text) < size {
				return
			}
			if sum, err := base64.StdEncoding.DecodeString(text[:size]); err == nil && len(sum) == 64 && !yield(hex.EncodeToString(sum)) {
				return
			}
		}
	}
}

// shareNpmPackages links the archives that package-lock.json names. Where that
// gives no address, npm also needs the registry's description of the package.
func shareNpmPackages(s *sharing, lock string) {
	shareContent := func(text string) {
		for sum := range digests(text) {
			s.share("_cacache/content-v2/sha512/" + fanOut(sum))
		}
	}
	shareContent(lock)
	registries := npmRegistries(s, lock)
	for line := range strings.Lines(lock) {
		const marker = "node_modules/"
		key, isKey := strings.CutSuffix(strings.TrimSpace(line), `": {`)
		if at := strings.LastIndex(key, marker); isKey && at >= 0 {
			for _, registry := range registries {
				sum := sha256.Sum256([]byte(npmKeyPrefix + registry + "/" + strings.Replace(key[at+len(marker):], "/", "%2f", 1)))
				bucket := "_cacache/index-v5/" + fanOut(hex.EncodeToString(sum[:]))
				s.copy(bucket)
				shareContent(s.readText(s.user.Path + "/" + bucket))
			}
		}
	}
}

// npmKeyPrefix comes before the URL in the key of an entry of npm's cache.
const npmKeyPrefix = "make-fetch-happen:request-cache:"

// npmRegistries returns the registries that npm may ask: that of its settings,
// those in the lock file, and those from which it has filled its cache, where
// its built-in default shows.
func npmRegistries(s *sharing, lock string) (registries []string) {
	const mostRegistries, cacheSample = 8, 32
	add := func(url string) {
		if url = strings.TrimSuffix(url, "/"); url != "" && len(registries) < mostRegistries && !slices.Contains(registries, url) {
			registries = append(registries, url)
		}
	}
	// addFrom takes each URL that follows lead: REGISTRY/[@SCOPE/]NAME, and for an archive /-/FILE after that.
	addFrom := func(text, lead string) {
		for _, rest := range strings.Split(text, lead+"http")[1:] {
			url, _, _ := strings.Cut(rest, `"`)
			url, _, _ = strings.Cut("http"+url, "/-/")
			url, _, _ = strings.CutLast(url, "/")
			url, _, _ = strings.Cut(url, "/@")
			add(url)
		}
	}
	add(cmp.Or(s.env.Get("npm_config_registry"), s.env.Get("NPM_CONFIG_REGISTRY")))
	users, _ := s.copies.Text(".npmrc")
	for line := range strings.Lines(s.readText(s.policy.Workspace+"/.npmrc") + "\n" + users) {
		if key, value, _ := strings.Cut(line, "="); strings.HasSuffix(strings.TrimSpace(key), "registry") {
			add(strings.Trim(value, " \t\r\n\"'"))
		}
	}
	addFrom(lock, `"resolved": "`)
	index, read := s.user.Path+"/_cacache/index-v5", 0
	_ = filepath.WalkDir(index, func(bucket string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			addFrom(s.readText(bucket), npmKeyPrefix)
			read++
		}
		if read == cacheSample {
			return fs.SkipAll
		}
		return nil
	})
	return registries
}

func fanOut(sum string) string { return sum[:2] + "/" + sum[2:4] + "/" + sum[4:] }

// shareYarnPackages links the packages that yarn.lock names. Yarn 1 calls one
// npm-NAME-VERSION-..., and later Yarns NAME-npm-VERSION-....
func shareYarnPackages(s *sharing, lock string) {
	wanted := map[string]bool{}
	var name string
	for line := range strings.Lines(lock) {
		if version, ok := strings.CutPrefix(line, "  version"); ok {
			version = strings.Trim(version, ": \"\r\n")
			wanted["v6/npm-"+name+"-"+version], wanted["cache/"+name+"-npm-"+version] = true, true
		} else if line = strings.TrimPrefix(line, `"`); len(line) > 1 && line[0] != ' ' {
			rest, _, _ := strings.Cut(line[1:], "@")
			name = strings.ReplaceAll(line[:1]+rest, "/", "-")
		}
	}
	for _, entry := range slices.Concat(s.glob("v6/npm-*"), s.glob("cache/*.zip")) {
		for end := len(entry); end > 0; end = strings.LastIndexByte(entry[:end], '-') {
			if !wanted[entry[:end]] {
				continue
			}
			if strings.HasSuffix(entry, ".zip") {
				s.copy(entry) // Plug'n'Play loses its way through a symlink
			} else {
				s.share(entry)
			}
		}
	}
}
