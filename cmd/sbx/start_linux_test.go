package main

import (
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sbx/sbx/helper/sbxtest"
)

// BenchmarkStart reports median times to run /bin/true as an ordinary user. The
// ways take turns, so that a change of load falls on all alike.
func BenchmarkStart(b *testing.B) {
	users := sbxtest.Users()
	f := sbxtest.New(b, users[len(users)-1], sbxtest.Apart)
	ways := map[string][]string{"bare": {"/bin/true"}, "sbx": {sbxtest.Binary(b), "run", "--", "/bin/true"}}
	bwrap, _ := exec.LookPath("bwrap")
	ways["bwrap"] = []string{bwrap, "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp",
		"--bind", f.Workspace, f.Workspace, "--unshare-all", "--die-with-parent", "/bin/true"}
	if out, err := f.Command(bwrap, ways["bwrap"][1:]...).CombinedOutput(); err != nil {
		b.Logf("bubblewrap is left out: %v %s", err, out)
		delete(ways, "bwrap")
	}
	times := map[string][]time.Duration{}
	for b.Loop() {
		for name, argv := range ways {
			cmd, began := f.Command(argv[0], argv[1:]...), time.Now()
			check(b, cmd.Run())
			times[name] = append(times[name], time.Since(began))
		}
	}
	b.ReportMetric(0, "ns/op")
	for name, all := range times {
		slices.Sort(all)
		b.ReportMetric(all[len(all)/2].Seconds()*1000, name+"-ms")
	}
	// A child's rusage would count this process's memory too.
	out, err := f.Sbx("run", "-c", "grep VmHWM /proc/$PPID/status").Output()
	check(b, err)
	kB, err := strconv.ParseFloat(strings.Fields(string(out))[1], 64)
	check(b, err)
	b.ReportMetric(kB/1024, "sbx-peak-MiB")
}
