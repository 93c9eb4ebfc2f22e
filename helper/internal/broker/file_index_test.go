//go:build linux && (amd64 || arm64)

package broker

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/policy"
)

// writable makes a new directory the workspace.
func (r rig) writable() string {
	dir := realDir(r.t)
	r.broker.config.Policy.Workspace, r.broker.config.Policy.Rules = dir, []policy.Rule{{Effect: policy.Writable, Path: dir}}
	return dir
}

// indexOf is an index with one entry, for hashes of 20 bytes.
func indexOf(path string) string {
	entry := strings.Repeat("\x00", 61) + string(rune(len(path))) + path
	return "DIRC\x00\x00\x00\x02\x00\x00\x00\x01" + entry + strings.Repeat("\x00", 8-len(entry)%8+20)
}

// repository has an index that holds "old", and a file that is to replace it.
func repository(t *testing.T, data string) (r rig, lock, index string) {
	r = anyCall(t)
	dir := r.writable()
	r.broker.config.Policy.GitHashes = map[string]int{policy.Fold(dir): 20}
	check(t, os.WriteFile(dir+"/index", []byte("old"), 0o644), os.WriteFile(dir+"/lock", []byte(data), 0o644))
	return r, dir + "/lock", dir + "/index"
}

func (r rig) move(from, to string, flags uint) error {
	return r.files.rename(named(r.t, from), named(r.t, to), flags)
}

func TestIndexIsReplacedByACopy(t *testing.T) {
	r, lock, index := repository(t, indexOf("a"))
	then, leftover := time.Unix(1e9, 5), r.broker.config.Policy.Workspace+"/"+indexCopy
	check(t, os.Chmod(lock, 0o640|os.ModeSetuid), os.Chtimes(lock, then, then), os.WriteFile(leftover, nil, 0o644))
	held := closing(t, value(unix.Open(lock, unix.O_WRONLY|unix.O_CLOEXEC, 0)))
	check(t, r.move(lock, index, 0), errOf(unix.Write(held, []byte(indexOf("../a")))))
	want(t, "index, source and leftover", [3]string{content(index), content(lock), content(leftover)}, [3]string{indexOf("a"), "absent", "absent"})
	info := value(os.Stat(index))
	want(t, "its mode", info.Mode(), os.FileMode(0o640))
	want(t, "its time", info.ModTime().Unix(), then.Unix())
}

func TestIndexThatIsRefusedChangesNothing(t *testing.T) {
	for what, each := range map[string]struct {
		data  string
		flags uint
		err   error
	}{
		"a path outside": {indexOf("../a"), 0, unix.EACCES},
		"an exchange":    {indexOf("a"), unix.RENAME_EXCHANGE, unix.EACCES},
		"no replacing":   {indexOf("a"), unix.RENAME_NOREPLACE, unix.EEXIST},
	} {
		r, lock, index := repository(t, each.data)
		want(t, what, errnoOf(r.move(lock, index, each.flags)), each.err)
		if each.flags == unix.RENAME_EXCHANGE {
			want(t, what+" from the other end", errnoOf(r.move(index, lock, each.flags)), each.err)
		}
		want(t, what, [3]string{content(index), content(lock), content(r.broker.config.Policy.Workspace + "/" + indexCopy)}, [3]string{"old", each.data, "absent"})
	}
}

func errnoOf(err error) error {
	if d, ok := errors.AsType[*denial](err); ok {
		return d.errno
	}
	return err
}

func TestIndexIsGuardedForEverySandbox(t *testing.T) {
	r, lock, index := repository(t, indexOf("../a"))
	guarding, open := r.judge.layer.innermost(), &sandbox{policy: &policy.Resolved{Rules: r.broker.config.Policy.Rules}}
	for _, sandboxes := range [][]*sandbox{{guarding, open}, {open, guarding}} {
		r.judge.layer = &layer{sandboxes: sandboxes}
		want(t, "rename", errnoOf(r.move(lock, index, 0)), unix.EACCES)
	}
	r.judge.layer = &layer{sandboxes: []*sandbox{open}}
	check(t, r.move(lock, index, 0))
}

// The broker could read a hidden file through a link, and a FIFO would stall every rename.
func TestOnlyAFileIsCopiedToTheIndex(t *testing.T) {
	r, lock, index := repository(t, "secret")
	check(t, os.Symlink(lock, lock+".link"), os.Mkdir(lock+".dir", 0o755), unix.Mkfifo(lock+".fifo", 0o644))
	want(t, "a link", r.move(lock+".link", index, 0), unix.ELOOP)
	want(t, "a directory", errnoOf(r.move(lock+".dir", index, 0)), unix.EACCES)
	want(t, "the index", content(index), "old")
	want(t, "a FIFO", errnoOf(r.move(lock+".fifo", index, 0)), unix.EACCES)
	// The command can keep one open for writing, and never write.
	closing(t, value(unix.Open(lock+".fifo", unix.O_RDWR|unix.O_CLOEXEC, 0)))
	want(t, "a FIFO with a writer", errnoOf(r.move(lock+".fifo", index, 0)), unix.EACCES)
	want(t, "the index", content(index), "old")
}

func TestIndexPastTheLimitIsRefused(t *testing.T) {
	r, lock, index := repository(t, "")
	check(t, os.Truncate(lock, maxIndex+1))
	want(t, "rename", errnoOf(r.move(lock, index, 0)), unix.EACCES)
	want(t, "the size of the index", value(os.Stat(index)).Size(), int64(len("old")))
}
