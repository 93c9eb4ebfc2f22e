package policy

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"io/fs"
	"iter"
	"os"
	"path"
	"slices"
	"strings"
	"unicode"
)

// A lock file past these bounds is used as far as they reach.
const (
	maxLockFile = 32 << 20
	maxShared   = 200_000
)

// sharing lists what one tool gets of the user's downloads. Names are relative
// to the user's folder and to the tool's. Lock files come from the workspace,
// so a name may be anything.
type sharing struct {
	toolSetup
	items []Item
}

func (s *sharing) plan(lock trail) []Item {
	s.items = slices.Clone(s.extra)
	for _, pattern := range s.link {
		for _, name := range s.glob(pattern) {
			// The tool opens its lock files for writing.
			if !strings.HasSuffix(name, ".lck") && !strings.HasSuffix(name, ".lock") {
				s.share(name)
			}
		}
	}
	if lock.isFile() {
		s.locked(s, s.readText(lock.path))
	}
	return s.items
}

func (s *sharing) glob(pattern string) []string {
	names, _ := fs.Glob(os.DirFS(s.user.path), pattern) // the patterns are the table's
	return names
}

// has reports whether the user's folder holds the name.
func (s *sharing) has(name string) bool {
	return len(s.items) < maxShared && fs.ValidPath(name) && exists(s.user.path+"/"+name)
}

func (s *sharing) share(name string) {
	if s.has(name) {
		s.items = append(s.items, Item{Path: s.folder + "/" + name, Link: s.user.path + "/" + name})
	} else if len(s.items) < maxShared && fs.ValidPath(name) && lookAt(s.own+"/"+name).mode&fs.ModeSymlink != 0 {
		// The user has deleted it, and cargo would write its download through the link.
		s.items = append(s.items, Item{Path: s.folder + "/" + name})
	}
}

// copy is for a file that the tool changes in place.
func (s *sharing) copy(name string) {
	if !s.has(name) {
		return
	}
	if at := s.trace(s.user.path + "/" + name); at.isFile() && s.mayRead(at.path) {
		s.items = append(s.items, Item{Path: s.folder + "/" + name, Copy: at.path})
	}
}

// readText returns "" for anything but a regular file that the command may read too.
func (b *builder) readText(file string) string {
	at := b.trace(file)
	if !at.isFile() || !b.mayRead(at.path) {
		return ""
	}
	text, _ := b.readFile(at.path, maxLockFile) // a part still names something to share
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
	registry := "https://registry.npmjs.org"
	for _, name := range []string{"NPM_CONFIG_REGISTRY", "npm_config_registry"} {
		if value := s.env.get(name); value != "" {
			registry = strings.TrimSuffix(value, "/")
		}
	}
	for line := range strings.Lines(lock) {
		const marker = "node_modules/"
		key, isKey := strings.CutSuffix(strings.TrimSpace(line), `": {`)
		if at := strings.LastIndex(key, marker); isKey && at >= 0 {
			sum := sha256.Sum256([]byte("make-fetch-happen:request-cache:" + registry + "/" + strings.Replace(key[at+len(marker):], "/", "%2f", 1)))
			bucket := "_cacache/index-v5/" + fanOut(hex.EncodeToString(sum[:]))
			s.copy(bucket)
			shareContent(s.readText(s.user.path + "/" + bucket))
		}
	}
}

func fanOut(sum string) string { return sum[:2] + "/" + sum[2:4] + "/" + sum[4:] }

// sharePnpmPackages links the index of each package that pnpm-lock.yaml names, and the files that it lists.
func sharePnpmPackages(s *sharing, lock string) {
	const named = 64 // digits of the digest that start an index's name
	wanted := map[string]bool{}
	for sum := range digests(lock) {
		wanted[sum[:2]+"/"+sum[2:named]] = true
	}
	for _, index := range slices.Concat(s.glob("store/v10/index/*/*.json"), s.glob("store/v3/files/*/*-index.json")) {
		parts := strings.SplitN(index, "/", 4)
		if name := parts[3]; len(name) <= named || !wanted[name[:named+1]] {
			continue
		}
		s.copy(index)
		for sum := range digests(s.readText(s.user.path + "/" + index)) {
			file := "store/" + parts[1] + "/files/" + sum[:2] + "/" + sum[2:]
			s.share(file)
			s.share(file + "-exec")
		}
	}
}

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
