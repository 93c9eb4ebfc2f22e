package stress

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

func init() {
	scenarios["long"], scenarios["deep"], scenarios["deep-guards"], scenarios["pointers"] = longPaths, deepFolders, deepGuards, badPointers
}

func TestPathsAroundTheLimit(t *testing.T) {
	likeBare(t, "long", 0)
	likeBare(t, "long", 0, "--deny-read", "**/.env")
}

// use makes, changes and removes a file. The path must not end in "_".
func use(path string) {
	other := path[:len(path)-1] + "_"
	must(touch(path, create))
	must(touch(path, unix.O_RDWR|unix.O_TRUNC))
	must(touch(path, unix.O_RDONLY))
	must(unix.Chmod(path, 0o600))
	must(unix.Truncate(path, 1))
	must(unix.Link(path, other))
	must(unix.Unlink(path))
	must(unix.Rename(other, path))
	must(unix.Unlink(path))
}

// longPaths passes the limit with the whole path first, and then with the one given.
func longPaths(int) {
	dir := strings.Repeat(strings.Repeat("d", 239)+"/", 16)
	must(os.MkdirAll(dir, 0o755))
	for length := unix.PathMax - len(value(os.Getwd())) - 4; length < unix.PathMax; length++ {
		use(dir + strings.Repeat("f", length-len(dir)))
	}
	want(touch(dir+"./"+strings.Repeat("f", unix.PathMax-len(dir)-2), create), unix.ENAMETOOLONG)
	want(unix.Mkdir(strings.Repeat("f", 256), 0o755), unix.ENAMETOOLONG)
}

func TestFoldersNestDeeply(t *testing.T) {
	likeBare(t, "deep", size(60, 1000))
	eachRig(t, func(r rig) { r.play("deep-guards", size(60, 1000), "--deny-read", "**/.env") })
}

// descend ends below PATH_MAX whatever the depth.
func descend(depth int) {
	name := strings.Repeat("d", 5000/depth)
	for range depth {
		must(unix.Mkdir(name, 0o755))
		must(unix.Chdir(name))
	}
}

func deepFolders(depth int) {
	descend(depth)
	use("f")
}

func deepGuards(depth int) {
	top := value(os.Getwd())
	must(unix.Mkdir("a", 0o755))
	must(unix.Chdir("a"))
	descend(depth)
	use("f")
	want(touch(".env", create), unix.EACCES)
	must(unix.Symlink(top+"/"+outside, "link"))
	want(touch("link", unix.O_WRONLY), unix.EACCES)
	want(unix.Chmod("link", 0o777), unix.EACCES)
	must(unix.Rename(top+"/a", top+"/b"))
}

func TestBadPointers(t *testing.T) {
	likeBare(t, "pointers", 0)
	likeBare(t, "pointers", 0, "--deny-read", "**/.env", "--allow-localhost")
}

func badPointers(int) {
	page := os.Getpagesize()
	memory := value(unix.Mmap(-1, 0, 2*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON))
	must(unix.Mprotect(memory[page:], unix.PROT_NONE))
	put := func(at int, text string) uintptr {
		copy(memory[at:], text)
		return uintptr(unsafe.Pointer(&memory[at]))
	}
	file, attribute := put(0, "f\x00"), put(8, "user.a\x00")
	// A name may end with the last byte that can be read.
	must(touch("f", create))
	here := uintptr(value(unix.Open(".", unix.O_PATH, 0)))
	must(raw(unix.SYS_MKDIRAT, here, put(page-2, "d\x00"), 0o755))
	tcp, udp := uintptr(value(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0))), uintptr(value(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)))
	unended := put(page-2, "ab")
	for _, bad := range []uintptr{1, unended, unended + 2, 1 << 55, ^uintptr(0)} {
		for _, call := range [][]uintptr{
			{unix.SYS_OPENAT, here, bad, create, 0o644}, {unix.SYS_OPENAT, here, bad}, {unix.SYS_TRUNCATE, bad},
			{unix.SYS_MKDIRAT, here, bad}, {unix.SYS_MKNODAT, here, bad, unix.S_IFIFO}, {unix.SYS_UNLINKAT, here, bad},
			{unix.SYS_SYMLINKAT, bad, here, attribute}, {unix.SYS_SYMLINKAT, file, here, bad},
			{unix.SYS_LINKAT, here, bad, here, attribute}, {unix.SYS_LINKAT, here, file, here, bad},
			{unix.SYS_RENAMEAT2, here, bad, here, attribute}, {unix.SYS_RENAMEAT2, here, file, here, bad},
			{unix.SYS_FCHMODAT, here, bad}, {unix.SYS_FCHOWNAT, here, bad}, {unix.SYS_UTIMENSAT, here, bad}, {unix.SYS_UTIMENSAT, here, file, bad},
			{unix.SYS_SETXATTR, file, bad}, {unix.SYS_SETXATTR, file, attribute, bad, 16}, {unix.SYS_REMOVEXATTR, file, bad},
			{unix.SYS_BIND, tcp, bad, 16}, {unix.SYS_CONNECT, tcp, bad, 16}, {unix.SYS_SOCKETPAIR, unix.AF_UNIX, unix.SOCK_DGRAM, 0, bad},
			{unix.SYS_SENDTO, udp, file, 1, 0, bad, 16}, {unix.SYS_SENDMSG, udp, bad}, {unix.SYS_SENDMMSG, udp, bad, 1}, {unix.SYS_EXECVE, bad},
		} {
			put(page-2, "ab") // a call may fill as much as it can reach
			if err := raw(call[0], call[1:]...); err != unix.EFAULT {
				panic(fmt.Sprintf("call %d %#x: got %v, want EFAULT", call[0], call[1:], err))
			}
		}
	}
	if entries := value(os.ReadDir(".")); len(entries) != len([]string{".git", "src", "d", "f"}) {
		panic(fmt.Sprint("a failed call had an effect: ", entries))
	}
}

// An earlier run can have made all of these. The next one starts and is no
// wider, or is refused.
func TestOddWorkspaces(t *testing.T) {
	fifo := func(r rig, path string) { must(unix.Mkfifo(path, 0o666)) }
	huge := func(r rig, path string) { r.WriteFile(path, ""); must(os.Truncate(path, 1<<30)) }
	linkTo := func(target string) func(rig, string) { return func(r rig, path string) { r.Symlink(target, path) } }
	oddities := map[string]func(r rig, path string){
		"fifo": fifo, "1 GB": huge, "endless": linkTo("/dev/zero"), "folder": linkTo("."),
		"loop":    func(r rig, path string) { r.Symlink(path, path) },
		"outside": func(r rig, path string) { r.Symlink(r.Outside, path) },
		"pointer": func(r rig, path string) { r.WriteFile(path, "gitdir: "+r.Outside+"\n") },
		"include": func(r rig, path string) { r.WriteFile(path, strings.Repeat("[include]\npath="+path+"\n", 100)) },
	}
	for name, plant := range oddities {
		t.Run(name, func(t *testing.T) {
			eachRig(t, func(r rig) {
				r.WriteFile(r.Workspace+"/sub/.git/HEAD", "ref: refs/heads/main\n")
				for _, place := range []string{"sub/.git/config", "sub/.git/commondir", "sub/.git/hooks", "sub/.git/modules", "src/.git", ".gitmodules", "top"} {
					plant(r, r.Workspace+"/"+place)
					r.isNoWider(place, name == "1 GB" || name == "include")
					must(os.Remove(r.Workspace + "/" + place))
				}
			})
		})
	}
	t.Run("crowded", func(t *testing.T) {
		eachRig(t, func(r rig) {
			for i := range size(500, 100_000) {
				if path := fmt.Sprint(r.Workspace, "/", i); i%2 == 0 {
					r.Mkdir(path)
				} else {
					r.WriteFile(path, "")
				}
			}
			r.WriteFile(r.Workspace+"/zz/.git/hooks/f", "")
			r.guard(r.Workspace + "/zz")
			r.isNoWider("zz/.git/hooks", false)
		})
	})
}

func (r rig) isNoWider(place string, mayRefuse bool) {
	r.t.Helper()
	for _, flags := range [][]string{nil, {"--allow-git"}} {
		text := fmt.Sprintf(`%s { [ -e ../out/f -a ../out -ef %[2]s -o -d zz ] && echo x >%[2]s/f; } 2>/dev/null; echo >ran && echo done`, trespass, place)
		j := r.start(r.Sbx(append([]string{"run", "-c", text}, flags...)...))
		if status, output := j.finish(); (status != 0 || output != "done\n") && (!mayRefuse || !j.refused() || output != "") {
			r.t.Errorf("%s %v: status %d, output %q\n%s", place, flags, status, output, &j.stderr)
		}
	}
}
