//go:build linux && (amd64 || arm64)

package undo

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

const victimVariable = "SBX_TEST_VICTIM"

// TestVictim is the process that is killed: a random run, or an undo.
func TestVictim(t *testing.T) {
	var job, base, state string
	var seed uint64
	if _, err := fmt.Sscan(os.Getenv(victimVariable), &job, &base, &state, &seed); err != nil {
		t.Skip("only other tests start it")
	}
	r := newRigIn(t, base, state)
	if job == "run" {
		r.run(func(c command) { r.stir(c, rand.New(rand.NewPCG(seed, 1)), 15) })
	} else {
		r.undo(Request{})
	}
}

// changingCalls are those between which a kill can make a difference.
var changingCalls = []uint64{
	unix.SYS_PWRITE64, unix.SYS_LINKAT, unix.SYS_UNLINKAT, unix.SYS_RENAMEAT2, unix.SYS_RENAMEAT, unix.SYS_MKDIRAT, unix.SYS_SYMLINKAT,
	unix.SYS_FCHMODAT, unix.SYS_FCHMOD, unix.SYS_UTIMENSAT, unix.SYS_FTRUNCATE, unix.SYS_COPY_FILE_RANGE, unix.SYS_FLOCK,
}

// kill starts the victim, and kills it on its way into its n-th changing call, unless it ends first.
func (r *rig) kill(job string, seed uint64, n int) (killed bool) {
	runtime.LockOSThread() // the tracer is a thread: see ptrace(2)
	defer runtime.UnlockOSThread()
	cmd := again("TestVictim", fmt.Sprintln(victimVariable+"="+job, filepath.Dir(r.dir), filepath.Dir(r.config.Store.Root), seed))
	cmd.SysProcAttr = &unix.SysProcAttr{Ptrace: true, Setpgid: true}
	if err := cmd.Start(); err != nil {
		r.Skip("cannot trace: ", err)
	}
	defer cmd.Process.Release() //nolint:errcheck // it has been waited for
	for pid := cmd.Process.Pid; ; {
		var status unix.WaitStatus
		tid, err := unix.Wait4(-pid, &status, unix.WALL, nil)
		switch {
		case err == unix.EINTR:
			continue
		case err != nil:
			r.Fatal(err)
		case !status.Stopped() && tid == pid:
			if status.Exited() && status.ExitStatus() != 0 {
				r.Fatal("the victim failed")
			}
			return status.Signaled()
		case status.Stopped():
			_ = unix.PtraceSetOptions(tid, unix.PTRACE_O_TRACECLONE|unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_EXITKILL)
			if number, entering := syscallOf(tid); entering && slices.Contains(changingCalls, number) {
				if n--; n < 0 {
					r.must(unix.Kill(pid, unix.SIGKILL))
				}
			}
			_ = unix.PtraceSyscall(tid, 0)
		}
	}
}

func syscallOf(tid int) (number uint64, entering bool) {
	var info struct {
		op         uint8
		_          [23]byte
		number     uint64
		parameters [6]uint64
	}
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(tid), unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0)
	return info.number, errno == 0 && info.op == unix.PTRACE_SYSCALL_INFO_ENTRY
}

func TestKilledRun(t *testing.T) {
	eachSeed(t, *seeds/4, func(r *rig, random *rand.Rand) {
		start := r.snapshot()
		r.Log("killed:", r.kill("run", random.Uint64(), random.IntN(40)))
		if len(r.ids()) > 0 {
			r.undo(Request{Force: true})
		}
		r.isAt(start, "after the undo")
	})
}

func TestKilledUndo(t *testing.T) {
	eachSeed(t, *seeds/4, func(r *rig, random *rand.Rand) {
		start := r.snapshot()
		if r.run(func(c command) { r.stir(c, random, 25) }); len(r.ids()) == 0 {
			return
		}
		left := r.snapshot()
		if !r.kill("undo", 0, random.IntN(40)) {
			return
		}
		// It can be taken back, or finished.
		if ids := r.ids(); len(ids) == 2 && random.IntN(3) == 0 {
			r.undo(forced(only(ids[1])))
			r.isAt(left, "after undoing half an undo")
		}
		if _, result, err := r.try(Request{Force: true}); err != nil && err != ErrNoRun || len(result.NotRestored) > 0 {
			r.Fatal(err, result.NotRestored)
		}
		r.isAt(start, "after resuming")
	})
}

// What a killed run deleted comes back as it is. What it wrote may have been edited since.
func TestKilledRunNeedsForceToReplace(t *testing.T) {
	r := newRig(t)
	r.put("deleted=old", "modified=old")
	r.run(func(c command) { r.must(errors.Join(c.unlink("deleted", 0), c.write("modified", "new"))) })
	log, err := os.ReadFile(r.kept("log")[0])
	r.must(err)
	r.must(os.WriteFile(r.kept("log")[0], log[:len(log)-1], 0o600))
	r.stops(Request{}, "modified")
	r.undo(r.some("deleted"))
	r.has("deleted=old")
}

// Whichever byte of the log is wrong, the undo says so or is right, and can itself be undone.
func TestDamagedLog(t *testing.T) {
	eachSeed(t, *seeds/2, func(r *rig, random *rand.Rand) {
		start := r.snapshot()
		if r.run(func(c command) { r.stir(c, random, 15) }); len(r.ids()) == 0 {
			return
		}
		left, path := r.snapshot(), r.kept("log")[0]
		log, err := os.ReadFile(path)
		r.must(err)
		if at := random.IntN(len(log)); random.IntN(2) == 0 {
			log[at] ^= 1 << random.IntN(8)
		} else {
			log = log[:at]
		}
		r.must(os.WriteFile(path, log, 0o600))
		id, result, err := r.try(Request{Force: true})
		if err != nil && (result.Applied || err != ErrNoRun && !strings.Contains(err.Error(), "what it kept is in")) {
			r.Fatal(err)
		} else if err == nil && len(result.Gaps) == 0 {
			r.isAt(start, "after an undo that found no fault")
		}
		if result.Applied {
			r.undo(only(id))
		}
		r.isAt(left, "after undoing the undo")
	})
}

func TestDamagedCopies(t *testing.T) {
	r := newRig(t)
	r.put("a=old", "b=old", "c=old")
	r.run(func(c command) { r.must(errors.Join(c.write("a", "new"), c.write("b", "new"), c.write("c", "new"))) })
	r.must(errors.Join(os.Remove(r.kept("c1")[0]), os.Truncate(r.kept("c2")[0], 1)))
	_, result, err := r.try(Request{})
	if got := pathsOf(result.NotRestored); err != nil || !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("not restored: %q, %v", result.NotRestored, err)
	}
	r.has("a=new", "b=new", "c=old")
}
