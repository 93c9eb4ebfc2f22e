package toolchain

import (
	"io/fs"
	"os"
	"path"
	"strings"
)

// adjustUv is for the links to the user's files: a hard link to one would be a symlink.
func adjustUv(t *toolSetup) {
	if t.user.IsDir() && t.env.Get("UV_LINK_MODE") == "" && t.lockFile().IsFile() {
		t.set("UV_LINK_MODE", "copy")
	}
}

// uvBuilders are what building a project takes, which no lock file names.
const uvBuilders = "setuptools wheel hatchling editables packaging pathspec pluggy trove-classifiers tomli flit-core poetry-core pdm-backend uv-build"

// shareUvPackages links the packages whose names occur in the lock file or in pyproject.toml.
func shareUvPackages(s *sharing, lock string) {
	text := strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(lock + " " + s.readText(s.policy.Workspace+"/pyproject.toml")))
	wanted := map[string]bool{}
	for name := range strings.FieldsFuncSeq(text+" "+uvBuilders, func(c rune) bool { return c != '-' && (c < 'a' || c > 'z') && (c < '0' || c > '9') }) {
		wanted[name] = true
	}
	for _, index := range []string{"pypi", "index/*"} {
		for _, file := range s.glob("simple-v*/" + index + "/*") {
			if wanted[strings.TrimSuffix(path.Base(file), ".rkyv")] {
				s.share(file)
			}
		}
		for _, dir := range s.glob("[sw][dh]*-v*/" + index + "/*") { // sdists and wheels
			if wanted[path.Base(dir)] {
				s.shareUvTree(dir)
			}
		}
	}
}

// shareUvTree links each file, since uv takes a symlink to a directory for a file. A symlink
// of uv's own leads to an unpacked wheel.
func (s *sharing) shareUvTree(top string) {
	_ = fs.WalkDir(os.DirFS(s.user.Path), top, func(name string, entry fs.DirEntry, err error) error {
		inArchive := strings.HasPrefix(name, "archive-")
		switch {
		case err != nil, len(s.files) >= maxShared:
			return fs.SkipAll
		case !inArchive && entry.IsDir() && entry.Name() == "src": // what a wheel was built from
			return fs.SkipDir
		case !inArchive && entry.Type() == fs.ModeSymlink:
			if archive, ok := strings.CutPrefix(s.Follow(s.user.Path+"/"+name).Path, s.user.Path+"/archive-"); ok {
				s.files = append(s.files, SeedFile{Path: s.dir + "/" + name, Link: s.own + "/archive-" + archive})
				s.shareUvTree("archive-" + archive)
			}
		case !entry.IsDir() && (inArchive || !strings.HasSuffix(name, ".lock")):
			s.share(name)
		}
		return nil
	})
}

// sharePreCommit copies the list of hooks' repositories, which has their full paths.
func sharePreCommit(s *sharing, _ string) { s.copy("db.db") }
