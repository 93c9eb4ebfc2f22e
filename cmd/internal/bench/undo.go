//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"text/tabwriter"
	"time"
)

// undoRow times commands that are not the same work under different sandboxes. In
// their words, "sbx" stands for the binary.
type undoRow struct {
	name    string
	project project
	needs   string
	rounds  int
	// The first of the steps is compared with each other one.
	steps []undoStep
}

// undoStep is a command, and shell text that runs before each timing of it.
type undoStep struct {
	name, reset string
	argv        []string
}

// onAndOff runs shell text with the journal, and without.
func onAndOff(reset, text string) []undoStep {
	return []undoStep{
		{"sbx", reset, []string{"sbx", "run", "-c", text}},
		{"--no-undo", reset, []string{"sbx", "run", "--no-undo", "-c", text}},
	}
}

func undoRows() []undoRow {
	const edit, shadow = "echo x >>src/d1/1", "export GIT_DIR=../shadow.git GIT_WORK_TREE=.; "
	checkpoint := undoStep{"checkpoint by git", shadow + "test -d $GIT_DIR || git init -q; " + edit, sh(shadow + "git add -A; git write-tree")}
	return []undoRow{
		{"undo: no change", empty, "sh", 400, onAndOff("", "true")},
		{"undo: one edit among 200,000 files", huge, "sh", 400, onAndOff("", edit)},
		{"undo: one edit, beside a checkpoint", huge, "sh", 11, append(onAndOff("", edit), checkpoint)},
		{"undo: cold C build", inC, "cc", 15, onAndOff("rm -f *.o prog", "make -sj2")},
		{"undo: unpack 10,000 files", balls, "sh", 15, onAndOff(tidy, unpack)},
		{"undo: rm -rf of 10,000 files", balls, "sh", 15, onAndOff(tidy+"; "+unpack, "rm -rf out")},
		{"undo: sbx undo of 10,000 removals", balls, "sh", 11, []undoStep{
			{"sbx undo", tidy + "; " + unpack + `; "$SBX" run -- rm -rf out; sync`, []string{"sbx", "undo"}},
			{"unpacking under sbx", tidy, []string{"sbx", "run", "-c", unpack}},
			{"unpacking bare", tidy, sh(unpack)},
		}},
	}
}

// undo gives CPU time too, which other work on the machine disturbs less.
func (b *bench) undo(filter *regexp.Regexp, out *tabwriter.Writer) error {
	for _, r := range undoRows() {
		if _, err := exec.LookPath(r.needs); err != nil || !filter.MatchString(r.name) {
			continue
		}
		wall, cpu, err := b.timeSteps(r)
		if err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		fmt.Println(r.name)
		for i, step := range r.steps {
			_, _ = fmt.Fprintf(out, "  %s\t%.2f ms\t(%.2f to %.2f)\tthe first is %.3fx this\tCPU %.2f ms\tthe first is %.3fx this\n", step.name,
				quartile(wall[i], 2), quartile(wall[i], 1), quartile(wall[i], 3), pairedRatio(wall[0], wall[i]), quartile(cpu[i], 2), pairedRatio(cpu[0], cpu[i]))
		}
		if err := out.Flush(); err != nil {
			return err
		}
	}
	return nil
}

// pairedRatio is the median of the rounds' own ratios.
func pairedRatio(a, b []float64) float64 {
	ratios := make([]float64, len(a))
	for round := range ratios {
		ratios[round] = a[round] / b[round]
	}
	return quartile(ratios, 2)
}

// timeSteps returns milliseconds, by step and round.
func (b *bench) timeSteps(r undoRow) (wall, cpu [][]float64, err error) {
	dir := filepath.Join(b.work, r.project.name)
	if os.Mkdir(dir, 0o755) == nil {
		if err := b.shell(dir, "git init -q\n"+r.project.make); err != nil {
			return nil, nil, err
		}
	}
	wall, cpu = make([][]float64, len(r.steps)), make([][]float64, len(r.steps))
	for round := -1; round < max(int(float64(r.rounds)*b.scale), 3); round++ { // the first warms up
		for _, i := range rand.Perm(len(r.steps)) {
			step := r.steps[i]
			if step.reset != "" {
				if err := b.shell(dir, "SBX="+b.sbx+"; "+step.reset); err != nil {
					return nil, nil, err
				}
			}
			argv := slices.Clone(step.argv)
			if argv[0] == "sbx" {
				argv[0] = b.sbx
			}
			cmd, start := b.command(dir, argv), time.Now()
			if err := cmd.Run(); err != nil {
				return nil, nil, fmt.Errorf("%s: %w", step.name, err)
			} else if round >= 0 {
				wall[i] = append(wall[i], time.Since(start).Seconds()*1000)
				cpu[i] = append(cpu[i], (cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()).Seconds()*1000)
			}
		}
	}
	return wall, cpu, nil
}
