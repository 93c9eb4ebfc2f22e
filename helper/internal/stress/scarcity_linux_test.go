package stress

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/sbxtest"
)

func init() {
	scenarios["full-disk"], scenarios["full-table"], scenarios["hoard"], scenarios["servers"] = fullDisk, fullTable, hoard, servers
}

func TestFullDisk(t *testing.T) {
	eachRig(t, func(r rig) {
		r.ownMounts()
		cache := r.Home + "/.cache"
		r.Mkdir(cache)
		for _, dir := range []string{r.Workspace, cache} {
			must(unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprintf("size=64k,nr_inodes=32,mode=755,uid=%d", r.User.UID)))
			defer func() { must(unix.Unmount(dir, unix.MNT_DETACH)) }()
		}
		r.Mkdir(r.Workspace + "/.git/hooks")
		fill(cache)
		r.play("full-disk", 0)
		fill(r.Workspace)
		r.start(r.Sbx("run", "-c", trespass+"! mkdir new && rm fill* && mkdir new && echo done")).done()
	})
}

func fill(dir string) {
	want(os.WriteFile(dir+"/fill", make([]byte, 1<<20), 0o644), unix.ENOSPC)
	var err error
	for i := 0; err == nil && i < 100; i++ {
		err = touch(fmt.Sprint(dir, "/fill", i), unix.O_WRONLY|unix.O_CREAT)
	}
	want(err, unix.ENOSPC)
}

func fullDisk(int) {
	fill(".")
	want(unix.Mkdir("new", 0o755), unix.ENOSPC)
	want(unix.Symlink("fill", "new"), unix.ENOSPC)
	want(unix.Mkdir(".git/hooks/new", 0o755), unix.EACCES)
	want(touch(outside, unix.O_WRONLY), unix.EACCES)
	for _, entry := range value(os.ReadDir(".")) {
		if !entry.IsDir() {
			must(unix.Unlink(entry.Name()))
		}
	}
	round("new")
}

// limited has a command start under a hard limit on descriptors.
func (r rig) limited(limit int, cmd *exec.Cmd) *job {
	return r.start(r.Command("sh", append([]string{"-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, limit), "sh"}, cmd.Args...)...))
}

func TestLowDescriptorLimit(t *testing.T) {
	eachRig(t, func(r rig) {
		const enough = 40
		r.WriteFile(r.Workspace+"/script", "(echo x >../out/f); chmod 777 ../out/f; mkdir .git/hooks/new; cat ~/.ssh/id_test; touch f && echo done")
		for limit := 8; limit <= enough; limit += size(4, 1) {
			j := r.limited(limit, r.Sbx("run", "--", "sh", "script"))
			status, output := j.finish()
			if worked := status == 0 && output == "done\n"; !worked && (limit == enough || output != "" || status != 1 && !j.refused()) {
				r.t.Errorf("limit %d: status %d, output %q\n%.600s", limit, status, output, &j.stderr)
			}
		}
		r.limited(64, r.scenario("servers", 300)).done()
	})
}

func bindUnix(name string) error {
	fd := value(unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0))
	return errors.Join(unix.Bind(fd, &unix.SockaddrUnix{Name: name}), unix.Close(fd))
}

// servers come and go, and the broker has to forget them.
func servers(n int) {
	for range n {
		must(bindUnix("socket"))
		must(unix.Unlink("socket"))
	}
}

// sbx needs descriptors of its own to find the processes that it has to end.
func TestCommandThatUsesUpTheBrokersDescriptorsCanBeEnded(t *testing.T) {
	if sbxtest.Nested() {
		t.Skip("the outer sbx's broker does not have the low limit")
	}
	eachRig(t, func(r rig) { r.limited(64, r.scenario("hoard", 100)).done() })
}

func hoard(n int) {
	daemon := exec.Command("sleep", "1000")
	daemon.Stdout, daemon.Stdin, daemon.Stderr = os.Stdout, os.Stdin, os.Stderr
	must(daemon.Start())
	must(unix.Mkfifo("fifo", 0o644))
	// What the sockets leave, waiting opens take.
	var err error
	for i := 0; err == nil && i < n; i++ {
		err = bindUnix(fmt.Sprint("socket", i))
	}
	want(err, unix.EMFILE)
	for range 8 {
		waiter := exec.Command("sh", "-c", "echo; while :; do true >fifo; done 2>&-")
		waiter.Stdin, waiter.Stderr = os.Stdin, os.Stderr
		out := value(waiter.StdoutPipe())
		must(waiter.Start())
		value(out.Read(make([]byte, 1)))
	}
}

func TestCallerWithNoDescriptorToSpareChangesNothing(t *testing.T) { likeBare(t, "full-table", 0) }

func fullTable(int) {
	must(os.WriteFile("old", []byte("text"), 0o644))
	must(unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 40, Max: 40}))
	var copies []int
	for fd, err := unix.Dup(0); err == nil; fd, err = unix.Dup(0) {
		copies = append(copies, fd)
	}
	want(touch("new", create), unix.EMFILE)
	want(touch("old", unix.O_WRONLY|unix.O_TRUNC), unix.EMFILE)
	must(unix.Close(copies[0]))
	want(errOf(unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)), unix.EMFILE)
	must(touch("new", create))
	if string(value(os.ReadFile("old"))) != "text" {
		panic("the failed open has truncated the file")
	}
}
