package explain

import (
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/realpath"
)

// A flag for the denied path alone is of no use where the tool's next step, or
// its next run, takes another name. This file knows those cases.

// forWrite returns what to allow so that the work which e began can end.
func (a *Advisor) forWrite(e event) hint {
	dir, name := path.Dir(e.Path), path.Base(e.Path)
	write := func(p string) grant { return grant{flag: policy.FlagWrite, value: p} }
	if tree, _, inside := strings.Cut(e.Path, "/.git/"); inside && e.guard() == "" {
		if a.tooWide(tree) {
			return hint{write(tree + "/.git")}
		}
		return hint{write(tree)} // which protects its repository, and so leads to --allow-git
	}
	if e.Op == policy.Remove {
		for _, operand := range a.Command.operands(e.Path, "rm") {
			if policy.Within(e.Path, operand) && a.mayWiden(e, operand) {
				return hint{write(operand)}
			}
		}
	}
	if db := database(e.Path); db != "" && e.guard() == "" && e.Op != policy.Mkdir && e.Op != policy.Move && e.Op != policy.SetMetadata {
		return hint{{policy.FlagWrite, escape(db) + "{,-journal,-wal,-shm}", true}}
	}
	h := hint{writeFor(e.Op, e.Path)}
	if to := a.Command.destination(e.Path); to != "" && a.denies(to) {
		h = append(h, writeFor(e.Op, to))
	}
	if realpath.Lstat(e.Path).Exists() {
		return h
	}
	if stem := a.stem(e.Path); stem != "" {
		return append(h, write(stem))
	}
	makesRepository := a.Command.hasName("git") && (a.Command.hasName("init") || a.Command.hasName("clone"))
	if e.Op == policy.Mkdir && e.guard() == "" && makesRepository {
		return append(h, write(e.Path+"/.git")) // the grant of the directory protects it
	}
	start, random := a.randomPart(name)
	switch {
	case !random:
		return h
	case a.mayWiden(e, dir):
		return hint{write(dir)}
	case strings.Trim(name[:start], ".") == "":
		return nil // no glob short of the whole directory
	}
	h = hint{{policy.FlagWrite, escape(path.Join(dir, name[:start])) + strings.Repeat("?", len(name)-start), true}}
	if unicode.IsDigit(rune(name[start])) && strings.Trim(name[start:], "0123456789") == "" {
		h[0].value = strings.TrimRight(h[0].value, "?") + "*" // numbers differ in length
	}
	for _, named := range a.Command.paths {
		info := realpath.Lstat(named)
		replaceable := !info.Exists() || info.IsFile()
		if path.Dir(named) == dir && replaceable && a.denies(named) {
			h = append(h, write(named)) // the file that the temporary one will replace
		}
	}
	return h
}

// forWorktree returns all that git worktree add needs, if e is one of its steps.
func (a *Advisor) forWorktree(e event) (h hint) {
	tree := a.Command.newWorktree()
	if tree == "" || !e.Writes() || e.Flag == "" {
		return nil
	}
	top, _, inRepository := strings.Cut(e.Path, "/.git/")
	if !inRepository {
		top = a.Policy.Workspace
	}
	if !inRepository && !policy.Within(e.Path, tree) || !realpath.Lstat(top+"/.git/HEAD").IsFile() {
		return nil
	}
	if !a.Policy.Policy.AllowGit {
		h = hint{{flag: policy.FlagAllowGit}}
	}
	record := top + "/.git/worktrees/" + path.Base(tree)
	paths := []string{record + "/gitdir", record + "/commondir", tree + "/.git"}
	if a.denies(tree) {
		paths = append(paths, tree)
	}
	for _, p := range paths {
		h = append(h, grant{flag: policy.FlagWrite, value: p})
	}
	return h
}

// writeFor allows op on p. The top of a grant cannot be moved or be a symlink,
// but what a glob matches can, so that takes a glob for the one name.
func writeFor(op policy.Op, p string) grant {
	if op != policy.Move {
		return grant{flag: policy.FlagWrite, value: p}
	}
	dir, name := path.Split(p)
	return grant{policy.FlagWrite, escape(dir) + "{" + strings.ReplaceAll(escape(name), ",", `\,`) + "}", true}
}

// denies reports a path that is outside the writable ones, and no more than that.
func (a *Advisor) denies(p string) bool {
	d := a.writable().Decide(policy.Request{Op: policy.Create, Path: p})
	return !d.Allowed && d.Rule == nil
}

// stem returns the file that p is to be renamed to, if its ending says so.
func (a *Advisor) stem(p string) string {
	stem := strings.TrimSuffix(p, path.Ext(p))
	switch path.Ext(p) {
	case ".lock", ".tmp", ".new", ".part":
		// Cargo.lock is a file in its own right, and .gitconfig.lock is not.
		isLikelyFile := realpath.Lstat(stem).IsFile() || slices.Contains(a.Command.paths, stem) || strings.HasPrefix(path.Base(stem), ".")
		if !strings.HasSuffix(stem, "/") && isLikelyFile {
			return stem
		}
	}
	return ""
}

// database returns the SQLite file that p is or belongs to, if its name says so.
func database(p string) string {
	for _, ending := range []string{"-journal", "-wal", "-shm"} {
		if db, ok := strings.CutSuffix(p, ending); ok && realpath.Lstat(db).IsFile() {
			return db
		}
	}
	if slices.Contains([]string{".db", ".sqlite", ".sqlite3"}, path.Ext(p)) {
		return p
	}
	return ""
}

// tempPrefixes come before the random part of a name.
var tempPrefixes = []struct {
	prefix string
	random int
	who    string
}{
	{"#", 0, "the broker's name for a file that has none yet"},
	{"sed", 6, "sed -i"},
	{"XX", 6, "perl -i"},
	{"tmp.", 10, "mktemp"},
	{"tmp", 8, "Python's tempfile"},
	{".tmp", 6, "Rust's tempfile"},
}

// randomPart says where a name starts to differ from run to run.
func (a *Advisor) randomPart(name string) (start int, random bool) {
	for i := range len(name) {
		if a.Command.hasPrefix(name[:i] + "XXX") {
			return i, true // a template for mktemp
		}
	}
	if a.Command.hasName(name) {
		return 0, false
	}
	for _, t := range tempPrefixes {
		if strings.HasPrefix(name, t.prefix) && len(name) == len(t.prefix)+t.random {
			return min(len(t.prefix), len(name)-1), true
		}
	}
	if ext := path.Ext(name); len(ext) == len(".XXXXXX") && name[0] == '.' && len(name) > len(ext) && a.Command.hasName(name[1:len(name)-len(ext)]) {
		return len(name) - len(ext) + 1, true // rsync
	}
	for run := range strings.FieldsFuncSeq(name, func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		letters := strings.TrimRight(run, "0123456789")
		if len(run) >= 6 && !isWords(letters) {
			return strings.Index(name, run), true
		} else if len(run)-len(letters) >= 5 {
			return strings.Index(name, run) + len(letters), true
		}
	}
	return 0, false
}

// isWords reports text such as readme, README or ReadMe.
func isWords(text string) bool {
	if strings.ContainsAny(text, "0123456789") {
		return false
	}
	for i, r := range text {
		if unicode.IsUpper(r) && (i+1 == len(text) || unicode.IsUpper(rune(text[i+1]))) {
			return text == strings.ToUpper(text)
		}
	}
	return true
}

// mayWiden reports whether a hint for e may name the directory dir.
func (a *Advisor) mayWiden(e event, dir string) bool {
	staysInGuard := e.guard() == "" || policy.Within(dir, e.guard())
	return !a.tooWide(dir) && strings.Count(dir, "/") > 1 && staysInGuard
}

// tooWide reports the root, a home directory and what lies between.
func (a *Advisor) tooWide(p string) bool {
	return p == "" || p == "/" || slices.ContainsFunc(a.Homes, func(home string) bool { return policy.Within(home, p) })
}
