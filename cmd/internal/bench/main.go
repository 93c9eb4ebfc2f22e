//go:build linux

// Command bench times sbx beside no sandbox and beside its peers.
//
//	bench [-rows REGEXP] [-scale N] PATH-TO-SBX
//
// The contenders take turns, so that a busy machine slows them alike, and each
// cell is a median with its quartiles. Started as root, it runs as nobody.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"
)

// contender is a way to run a command: a prefix, given the workspace.
type contender struct {
	name   string
	prefix []string
}

// bench is the folders of one run.
type bench struct {
	sbx, home, work string
	env             []string
	scale           float64
}

func main() {
	log.SetFlags(0)
	filter := flag.String("rows", "", "time only the rows whose name matches")
	scale := flag.Float64("scale", 1, "multiply the number of rounds")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("usage: bench [-rows REGEXP] [-scale N] PATH-TO-SBX")
	}
	if err := run(flag.Arg(0), regexp.MustCompile(*filter), *scale); err != nil {
		log.Fatal(err)
	}
}

func run(sbx string, filter *regexp.Regexp, scale float64) error {
	binary, err := os.ReadFile(sbx)
	if err != nil {
		return err
	}
	if os.Getuid() == 0 {
		const nobody = 65534
		if err := cmp.Or(syscall.Setgroups(nil), syscall.Setgid(nobody), syscall.Setuid(nobody)); err != nil {
			return err
		}
	}
	top, err := os.MkdirTemp("/var/tmp", "sbx-bench-")
	if err != nil {
		return err
	}
	defer exec.Command("rm", "-rf", top).Run() //nolint:errcheck // only litter is at stake
	b := &bench{sbx: top + "/sbx", home: top + "/home", work: top + "/work", scale: scale}
	b.env = []string{"HOME=" + b.home, "PATH=" + os.Getenv("PATH"), "LANG=C.UTF-8"}
	if err := cmp.Or(os.WriteFile(b.sbx, binary, 0o755), os.Mkdir(b.work, 0o755), b.shell(top, liveIn)); err != nil {
		return err
	}
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, r := range rows {
		if !filter.MatchString(r.name) {
			continue
		}
		if _, err := exec.LookPath(cmp.Or(r.needs, "sh")); err != nil {
			log.Printf("%s: skipped, %s is not installed", r.name, r.needs)
		} else if err := b.time(r, out); err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
	}
	if filter.MatchString("memory") {
		return b.memory()
	}
	return nil
}

func (b *bench) contenders(r row, dir string) []contender {
	all := []contender{
		{"bare", nil},
		{"sbx", slices.Concat([]string{b.sbx, "run"}, r.flags, []string{"--"})},
		{"bubblewrap", strings.Fields("bwrap --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --bind " + dir + " " + dir + " --unshare-all --die-with-parent")},
		{"codex", strings.Fields("codex sandbox -P :workspace --")},
		{"sandbox-runtime", []string{"srt"}},
	}
	all = all[:3+r.peers]
	if r.without != nil {
		all = append(all, contender{"sbx without", slices.Concat([]string{b.sbx, "run"}, r.without, []string{"--"})})
	}
	return slices.DeleteFunc(all, func(c contender) bool {
		if c.name == "bare" || c.name == "sbx" {
			return false
		}
		err := b.command(dir, append(c.prefix, "/bin/true")).Run()
		if err != nil {
			log.Printf("%s: skipped: %v", c.name, err)
		}
		return err != nil
	})
}

func (b *bench) command(dir string, argv []string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = dir, b.env
	return cmd
}

func (b *bench) shell(dir, text string) error {
	if text == "" {
		return nil
	}
	if out, err := b.command(dir, []string{"sh", "-ec", text}).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

func (b *bench) time(r row, out *tabwriter.Writer) error {
	dir := filepath.Join(b.work, r.project.name)
	if os.Mkdir(dir, 0o755) == nil {
		if err := b.shell(dir, "git init -q\n"+r.project.make); err != nil {
			return err
		}
	}
	contenders := b.contenders(r, dir)
	times := make([][]time.Duration, len(contenders))
	for round := -1; round < max(int(float64(r.rounds)*b.scale), 3); round++ { // the first warms up
		for turn := range contenders {
			i := (turn + round + 1) % len(contenders)
			if err := b.shell(dir, r.reset); err != nil {
				return err
			}
			cmd := b.command(dir, slices.Concat(contenders[i].prefix, r.argv))
			start := time.Now()
			if err := cmd.Run(); err != nil {
				return fmt.Errorf("under %s: %w", contenders[i].name, err)
			}
			if round >= 0 {
				times[i] = append(times[i], time.Since(start))
			}
		}
	}
	quartile := func(i, q int) float64 {
		slices.Sort(times[i])
		return float64(times[i][(len(times[i])-1)*q/4]) / 1e6
	}
	fmt.Println(r.name)
	for i, c := range contenders {
		_, _ = fmt.Fprintf(out, "  %s\t%.2f ms\t(%.2f to %.2f)\t%.2fx bare\tsbx is %.2fx this\n",
			c.name, quartile(i, 2), quartile(i, 1), quartile(i, 3), quartile(i, 2)/quartile(0, 2), quartile(1, 2)/quartile(i, 2))
	}
	return out.Flush()
}

// memory has the command read the helper's peak, after some brokered calls.
func (b *bench) memory() error {
	peak, err := b.command(b.work, []string{b.sbx, "run", "-c", "for i in $(seq 1000); do : >file; done; grep VmHWM /proc/$PPID/status"}).Output()
	fmt.Printf("the helper's resident memory\n  %s\n", strings.Join(strings.Fields(string(peak)), " "))
	return err
}
