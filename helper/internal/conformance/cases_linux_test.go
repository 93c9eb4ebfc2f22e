package conformance

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/sbxtest"
)

const create = unix.O_WRONLY | unix.O_CREAT

// sequences are too long, or their calls too exact, for chance to find on every run.
func sequences() map[string][]step {
	const last, lastName = firstSlot + slots - 1, "/proc/self/fd/107"
	null, inherited := arg{Place: atNull}, acl(7, 7, 5)
	long := strings.Repeat("n", 255)
	deep := slices.Repeat([]step{do("mkdirat", cwd, long, 0o755), do("chdir", long)}, 14)
	return map[string][]step{
		"an unnamed file gets a name": {
			do("write", 106, "text", 4), do("fchmod", 106, 0o640),
			do("linkat", cwd, "/proc/self/fd/106", cwd, "a", unix.AT_SYMLINK_FOLLOW),
			do("linkat", 106, "", cwd, "b", unix.AT_EMPTY_PATH),
			do("linkat", 106, "", cwd, ".claude", unix.AT_EMPTY_PATH),
		},
		"a removed file and folder stay usable": {
			do("unlinkat", cwd, "f", 0), do("fchmod", 102, 0o600), do("utimensat", 102, null, words(1, 2, 3, 4), 0),
			do("openat", cwd, "/proc/self/fd/102", unix.O_WRONLY|unix.O_TRUNC, 0),
			do("chdir", "e"), do("unlinkat", 100, "e", unix.AT_REMOVEDIR),
			do("mkdirat", cwd, "a", 0o755), do("mkdirat", cwd, "../a", 0o755), do("fchmodat", cwd, ".", 0o700),
		},
		"a default ACL overrides the umask": {
			do("umask", 0o077), do("setxattr", "e", "system.posix_acl_default", inherited, len(inherited), 0),
			do("openat", cwd, "e/a", create, 0o666), do("mkdirat", cwd, "e/b", 0o777), do("mknodat", cwd, "e/c", unix.S_IFIFO|0o666, 0),
			do("openat", cwd, "e", unix.O_TMPFILE|unix.O_RDWR, 0o666), do("openat", cwd, "a", create, 0o666),
		},
		"a thread has its own folder and umask": {
			do("chdir", "d").on(loneThread), do("umask", 0o077).on(loneThread),
			do("mkdirat", cwd, "a", 0o777).on(loneThread), do("mkdirat", cwd, "a", 0o777),
			do("mkdirat", cwd, "/proc/self/cwd/b", 0o777).on(loneThread), do("mkdirat", cwd, "/proc/thread-self/cwd/b", 0o777).on(loneThread),
		},
		"a setgid folder keeps its bit": {
			do("fchmodat", cwd, "e", 0o2775), do("mkdirat", cwd, "e/a", 0o2755), do("fchmodat", cwd, "e/a", 0o2700),
			do("fchmodat", cwd, "f", 0o2755), do("openat", cwd, "f", unix.O_WRONLY, 0o6777), do("openat", cwd, "a", create, 0o4755),
		},
		"a new read-only file can be written once": {
			do("openat", cwd, "a", create, 0), do("write", last, "text", 4), do("ftruncate", last, 2), do("openat", cwd, "a", create, 0),
		},
		"a folder is reached under a closed parent": {
			do("chdir", "d"), do("fchmod", 100, 0), do("openat", cwd, "a", create, 0o644),
			do("renameat", cwd, "a", 101, "b"), do("fchmod", 102, 0o600), do("mkdirat", cwd, "../a", 0o755),
		},
		"a memory file is the command's own": {
			do("memfd_create", "m", 0), do("fchmod", last, 0o600), do("openat", cwd, lastName, unix.O_RDWR, 0), do("truncate", lastName, 3),
		},
		"a dangling link is created through": {
			do("openat", cwd, "dangling", create|unix.O_EXCL, 0o644), do("openat", cwd, "dangling", create|unix.O_NOFOLLOW, 0o644),
			do("openat", cwd, "dangling/", create, 0o644), do("mkdirat", cwd, "dangling", 0o755), do("openat", cwd, "dangling", create, 0o644),
		},
		"a name may end like a removed file's": {
			do("openat", cwd, ".git (deleted)", create, 0o644), do("fchmod", last, 0o600), do("fchmodat", cwd, ".git (deleted)", 0o640),
		},
		"nothing can be made in proc": {
			do("openat", cwd, "/dev/fd/999", create, 0o644), do("mkdirat", cwd, "/proc/self/fd/999", 0o755),
		},
		"a rename's first end fails first":    {do("renameat", 102, "a", 999, "b"), do("renameat", cwd, "f/a", cwd, null)},
		"bad times come before permission":    {do("utimensat", cwd, "$O", words(1, 0, 1, -1), 0)},
		"a bad move comes before permission":  {do("renameat", cwd, "$W", cwd, "d/a")},
		"a bad slash comes before permission": {do("unlinkat", cwd, "$O/f/", 0), do("unlinkat", cwd, "/dev/fd/101/", 0)},
		"a slash keeps the open flags":        {do("openat", cwd, "d/", unix.O_RDONLY|unix.O_NOFOLLOW, 0)},
		"long names nest":                     append(deep, do("openat", cwd, long, create, 0o644), do("renameat", cwd, long, 100, "a")),
	}
}

func TestSequences(t *testing.T) {
	// One setting leaves reads to the kernel and one traps them.
	users := sbxtest.Users()
	for _, s := range []setting{{modes[0], users[0]}, {modes[len(modes)-1], users[len(users)-1]}} {
		for name, steps := range sequences() {
			t.Run(s.name+"/"+s.user.Name+"/"+name, func(t *testing.T) {
				t.Parallel()
				w := newTwins(t, t, s, map[string]int{})
				w.run(prelude(false)...)
				w.run(steps...)
				w.finish()
				if w.tally[skipped] > 0 {
					t.Error("a step left the fixture and was not made")
				}
			})
		}
	}
}

func TestEachActOnEachGuardedPath(t *testing.T) {
	acts := map[string]func(path string) step{
		"read":        func(p string) step { return do("openat", cwd, p, unix.O_RDONLY, 0) },
		"write":       func(p string) step { return do("openat", cwd, p, create, 0o644) },
		"truncate":    func(p string) step { return do("truncate", p, 0) },
		"mkdir":       func(p string) step { return do("mkdirat", cwd, p, 0o755) },
		"symlink":     func(p string) step { return do("symlinkat", "f", cwd, p) },
		"unlink":      func(p string) step { return do("unlinkat", cwd, p, 0) },
		"chmod":       func(p string) step { return do("fchmodat", cwd, p, 0o777) },
		"link from":   func(p string) step { return do("linkat", cwd, p, cwd, "a", unix.AT_SYMLINK_FOLLOW) },
		"rename onto": func(p string) step { return do("renameat2", cwd, "g", cwd, p, unix.RENAME_NOREPLACE) },
		"exchange":    func(p string) step { return do("renameat2", cwd, "$T/f", cwd, p, unix.RENAME_EXCHANGE) },
	}
	// Undoing a refused act is slow, so this takes only the strictest mode.
	s := setting{mode{hidesEnv: true}, sbxtest.Users()[0]}
	for name, act := range acts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newTwins(t, t, s, map[string]int{})
			w.run(prelude(true)...)
			for _, path := range guardedPaths {
				w.run(act(path))
			}
			w.finish()
			if w.tally[refused] == 0 {
				t.Error("no call was refused, so the test proved nothing")
			}
		})
	}
}
