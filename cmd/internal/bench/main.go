//go:build linux

// Command bench times sbx beside no sandbox and beside its peers.
//
//	bench [-base OTHER-SBX] [-rows REGEXP] [-scale N] PATH-TO-SBX
//
// The contenders take turns, so that a busy machine slows them alike, and each
// cell is a median with its quartiles. Started as root, it runs as nobody.
//
// With -base, another build of sbx takes part in every row, with the same flags,
// and a last table gives the ratio of the two.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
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

// bench is the directories of one run.
type bench struct {
	sbx, home, work string
	// base is the build to compare with, or "".
	base string
	// comparison has a line for each row that base took part in.
	comparison []string
	env        []string
	scale      float64
}

func main() {
	log.SetFlags(0)
	filter := flag.String("rows", "", "time only the rows whose name matches")
	scale := flag.Float64("scale", 1, "multiply the number of rounds")
	base := flag.String("base", "", "compare with the sbx at this `path`")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("usage: bench [-base OTHER-SBX] [-rows REGEXP] [-scale N] PATH-TO-SBX")
	}
	if err := run(flag.Arg(0), *base, regexp.MustCompile(*filter), *scale); err != nil {
		log.Fatal(err)
	}
}

func run(sbx, base string, filter *regexp.Regexp, scale float64) error {
	binary, err := os.ReadFile(sbx)
	if err != nil {
		return err
	}
	var baseBinary []byte
	if base != "" {
		if baseBinary, err = os.ReadFile(base); err != nil {
			return err
		}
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
	if base != "" {
		b.base = top + "/old" // as long a path, in the same directory
		if err := os.WriteFile(b.base, baseBinary, 0o755); err != nil {
			return err
		}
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
	if err := b.undo(filter, out); err != nil {
		return err
	}
	if filter.MatchString("memory") {
		if err := b.memory(); err != nil {
			return err
		}
	}
	if len(b.comparison) > 0 {
		fmt.Println("sbx over base: the ratio of the medians, and the median (quartiles) of the rounds' own ratios")
		_, _ = fmt.Fprint(out, strings.Join(b.comparison, ""))
	}
	return out.Flush()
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
	if b.base != "" {
		all = append(all, contender{"base", slices.Concat([]string{b.base, "run"}, r.flags, []string{"--"})})
	}
	return slices.DeleteFunc(all, func(c contender) bool {
		if c.name == "bare" || c.name == "sbx" || c.name == "base" {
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
	times := make([][]float64, len(contenders))                                // in milliseconds, by round
	for round := -1; round < max(int(float64(r.rounds)*b.scale), 3); round++ { // the first warms up
		// In a fixed order, each would always inherit the same neighbour's caches and writeback.
		for _, i := range rand.Perm(len(contenders)) {
			if err := b.shell(dir, r.reset); err != nil {
				return err
			}
			cmd := b.command(dir, slices.Concat(contenders[i].prefix, r.argv))
			start := time.Now()
			if err := cmd.Run(); err != nil {
				return fmt.Errorf("under %s: %w", contenders[i].name, err)
			}
			if round >= 0 {
				times[i] = append(times[i], time.Since(start).Seconds()*1000)
			}
		}
	}
	const bare, sbx = 0, 1
	fmt.Println(r.name)
	for i, c := range contenders {
		median := quartile(times[i], 2)
		_, _ = fmt.Fprintf(out, "  %s\t%.2f ms\t(%.2f to %.2f)\t%.2fx bare\tsbx is %.2fx this\n", c.name, median,
			quartile(times[i], 1), quartile(times[i], 3), median/quartile(times[bare], 2), quartile(times[sbx], 2)/median)
		if c.name == "base" {
			b.compare(r, times[sbx], times[i])
		}
	}
	return out.Flush()
}

// compare also pairs the times of each round, which cancels a load that comes and goes.
func (b *bench) compare(r row, sbx, base []float64) {
	ratios := make([]float64, len(sbx))
	for round := range ratios {
		ratios[round] = sbx[round] / base[round]
	}
	b.comparison = append(b.comparison, fmt.Sprintf("  %s\t%.3f\t%.3f\t(%.3f to %.3f)\n", r.name,
		quartile(sbx, 2)/quartile(base, 2), quartile(ratios, 2), quartile(ratios, 1), quartile(ratios, 3)))
}

func quartile(values []float64, q int) float64 {
	return slices.Sorted(slices.Values(values))[(len(values)-1)*q/4]
}

// memory has the command read the helper's peak, after some brokered calls.
func (b *bench) memory() error {
	const text = "for i in $(seq 1000); do : >file; done; grep VmHWM /proc/$PPID/status"
	fmt.Println("the helper's resident memory")
	for _, build := range []struct{ name, path string }{{"sbx", b.sbx}, {"base", b.base}} {
		if build.path == "" {
			continue
		}
		peak, err := b.command(b.work, []string{build.path, "run", "-c", text}).Output()
		if err != nil {
			return fmt.Errorf("memory under %s: %w", build.name, err)
		}
		fmt.Printf("  %-4s  %s\n", build.name, strings.Join(strings.Fields(string(peak)), " "))
	}
	return nil
}
