// Package tempentry records which entries of a shared temp directory, such as /tmp,
// a workspace's runs have made.
//
// A record names a file, not a path: it lapses once another file has the name. It
// speaks for the entry as a whole, so what another program puts into a directory
// that a run made counts as the workspace's too.
package tempentry

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/sbx/sbx/helper/internal/scratch"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/realpath"
)

// origin says how an entry came to be the workspace's.
type origin string

const (
	made origin = "made"
	// adopted is for an empty file or directory of the user's, as mktemp(1) leaves. It stays the user's to remove.
	adopted origin = "adopted"
)

// claim is what is recorded about one entry.
type claim struct {
	origin   origin
	identity string
	path     string
}

// holds reports whether the file that was claimed still has the name.
func (c claim) holds() bool {
	now, ok := inspect(c.path)
	return ok && now.identity == c.identity
}

// facts are what a look at an entry shows.
type facts struct {
	// identity differs from that of any other file that has had the name, if unique is set.
	identity string
	unique   bool
	// users is set for a regular file with one name, or a directory, that the user owns.
	users, isDir bool
	size         uint64
}

// Record is one workspace's claims. It is safe for concurrent use, and the zero
// Record is one that adopts nothing and ends with the run.
type Record struct {
	// Dir, if set, keeps the claims between runs, and shows them to concurrent ones.
	// No command may be able to write it. Each claim is a symlink, which is made in
	// one step, with the text "ORIGIN IDENTITY PATH".
	Dir string
	// Adopts is set if the user's empty files and directories may be used.
	Adopts bool

	mu sync.Mutex
	// recent are the claims of this run.
	recent map[string]claim
	// used are the entries that this run has made or changed.
	used map[string]bool
}

// For returns the record of a run under r.
func For(r *policy.Resolved) *Record {
	return &Record{Dir: r.TempRecord, Adopts: r.Policy.Name() == policy.WorkspaceWrite}
}

// Inner returns the record of an sbx that runs inside this one's. It lies within
// this record, since the inner sbx must not choose where the broker writes.
func (r *Record) Inner(inner *policy.Resolved) *Record {
	record := For(inner)
	if record.Dir = ""; r.Dir != "" && record.Adopts {
		record.Dir = r.Dir + "/inner-" + digest(inner.Workspace+"\x00"+inner.Policy.CacheKey)
	}
	return record
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

func (r *Record) linkFor(entry string) string { return r.Dir + "/" + digest(entry) }

func readClaim(link string) (c claim, ok bool) {
	text, _ := os.Readlink(link)
	words := strings.SplitN(text, " ", 3)
	if len(words) < 3 {
		return c, false
	}
	return claim{origin(words[0]), words[1], words[2]}, true
}

// Decide asks the policy, and finds out whose entry of a shared temp directory it is if
// that matters. With acts, a change follows: an empty entry is then adopted, since it
// will not stay empty.
func (r *Record) Decide(p *policy.Resolved, q policy.Request, acts bool) policy.Decision {
	d := p.Decide(q)
	if entry, matters := d.SharedEntry(q); matters && r.owns(entry, acts) {
		q.OwnEntry = true
		return p.Decide(q)
	}
	return d
}

func (r *Record) owns(entry string, adopt bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	now, ok := inspect(entry)
	if !ok {
		return false
	}
	if r.claimed(entry, now) {
		if adopt {
			r.noteUse(entry)
		}
		return true
	}
	if !r.Adopts || !isVacant(entry, now) {
		return false
	}
	if adopt {
		r.store(adopted, entry, now)
	}
	return true
}

func (r *Record) claimed(entry string, now facts) bool {
	if r.recent[entry].identity == now.identity {
		return true
	}
	if r.Dir == "" {
		return false
	}
	kept, ok := readClaim(r.linkFor(entry))
	return ok && kept.identity == now.identity
}

// isVacant reports an empty file or directory of the user's, other than a run's scratch directory.
func isVacant(entry string, now facts) bool {
	if !now.users || scratch.IsName(path.Base(entry)) {
		return false
	}
	if !now.isDir {
		return now.size == 0
	}
	dir, err := openDir(entry)
	if err != nil {
		return false
	}
	defer dir.Close()
	_, err = dir.Readdirnames(1)
	return err == io.EOF
}

// Made records that the command has just put a file at entry.
func (r *Record) Made(entry string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now, ok := inspect(entry); ok {
		r.store(made, entry, now)
	}
}

// store does not report a claim that it cannot keep: later runs are then denied the entry.
func (r *Record) store(how origin, entry string, now facts) {
	if r.recent == nil {
		r.recent = map[string]claim{}
	}
	r.recent[entry] = claim{how, now.identity, entry}
	r.noteUse(entry)
	if r.Dir == "" || !now.unique {
		return
	}
	text, link := string(how)+" "+now.identity+" "+entry, r.linkFor(entry)
	if os.Symlink(text, link) != nil {
		_ = os.MkdirAll(r.Dir, 0o700)
		_ = os.Remove(link)
		_ = os.Symlink(text, link)
	}
}

func (r *Record) noteUse(entry string) {
	if r.used == nil {
		r.used = map[string]bool{}
	}
	r.used[entry] = true
}

// Removed drops the claim to an entry, unless another thread has made it again.
func (r *Record) Removed(entry string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, exists := inspect(entry); exists {
		return
	}
	if delete(r.recent, entry); r.Dir != "" {
		_ = os.Remove(r.linkFor(entry)) // there may be none
	}
}

// MadeByThisRun lists the entries that this run has made, and that are still there.
func (r *Record) MadeByThisRun() (entries []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.recent {
		if c.origin == made && c.holds() {
			entries = append(entries, c.path)
		}
	}
	return entries
}

// MadeByAnyRun lists the entries that the workspace's runs have made, and that are still there.
// It leaves out one in which something is newer than the last run that used it: that is another program's work.
func (r *Record) MadeByAnyRun() (entries []string) {
	r.eachKept(func(link string, c claim) {
		if c.origin == made && c.holds() && !changedSince(c.path, realpath.Lstat(link).Modified) {
			entries = append(entries, c.path)
		}
	})
	return entries
}

func changedSince(entry string, nanoseconds int64) (changed bool) {
	_ = filepath.WalkDir(entry, func(name string, _ fs.DirEntry, _ error) error {
		if changed = realpath.Lstat(name).Modified > nanoseconds; changed {
			return fs.SkipAll
		}
		return nil
	})
	return changed
}

// pruneEvery is how many runs that add claims there are to one that prunes.
const pruneEvery = 16

// Finish dates the claims that the run has used. Now and then it also drops
// the claims to entries that other programs have removed.
func (r *Record) Finish() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for entry := range r.used {
		if r.Dir != "" {
			touchLink(r.linkFor(entry))
		}
	}
	if len(r.recent) == 0 || rand.IntN(pruneEvery) != 0 {
		return
	}
	r.eachKept(func(link string, c claim) {
		if !c.holds() {
			_ = os.Remove(link) // a later run tries again
		}
	})
}

func (r *Record) eachKept(visit func(link string, c claim)) {
	links, _ := os.ReadDir(r.Dir) // there is none before the first claim
	for _, link := range links {
		name := r.Dir + "/" + link.Name()
		if c, ok := readClaim(name); ok {
			visit(name, c)
		}
	}
}
