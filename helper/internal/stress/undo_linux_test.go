package stress

import (
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/sbx/sbx/helper/sbxtest"
)

// describeTree sums up types, modes, link targets, and files' times and content.
const describeTree = `find . -path ./.git -prune -o -type d -printf '%p %m\n' -o -printf '%p %y %m %T@ %l\n' | sort | cksum
find . -path ./.git -prune -o -type f -print0 | sort -z | xargs -0r cat | cksum`

func (r rig) shell(text string) string {
	r.t.Helper()
	out, err := r.Command("sh", "-ec", text).CombinedOutput()
	if err != nil {
		r.t.Fatalf("%s: %v\n%.2000s", text, err, out)
	}
	return string(out)
}

func undoRig(t *testing.T) rig {
	if sbxtest.Nested() {
		t.Skip("the outer sbx records the changes")
	}
	users := sbxtest.Users()
	return newRig(t, users[len(users)-1])
}

// isUndone runs shell text in the sandbox, undoes it, and returns what sbx run took.
func (r rig) isUndone(text string) *syscall.Rusage {
	r.t.Helper()
	before, run := r.shell(describeTree), r.Sbx("run", "-c", text)
	if out, err := run.CombinedOutput(); err != nil || strings.Contains(string(out), "sbx:") {
		r.t.Fatalf("%s: %v\n%.2000s", text, err, out)
	} else if r.shell(describeTree) == before {
		r.t.Fatalf("%s changed nothing", text)
	}
	if out, err := r.Sbx("undo").CombinedOutput(); err != nil || r.shell(describeTree) != before {
		r.t.Fatalf("undoing %s: %v\n%.2000s", text, err, out)
	}
	return run.ProcessState.SysUsage().(*syscall.Rusage)
}

func TestUndoManyChanges(t *testing.T) {
	const perDir, maxKiB = 500, 64 << 10
	r, dirs := undoRig(t), size(2, 2000)
	r.shell(fmt.Sprintf("for d in $(seq %d); do mkdir src/$d; done", dirs))
	fill := fmt.Sprintf("for d in src/*; do (cd $d; seq %d | xargs touch); done", perDir)
	for _, text := range []string{fill, "rm -r src"} {
		usage := r.isUndone(text)
		if t.Logf("%d KiB for %d files: %s", usage.Maxrss, dirs*perDir, text); usage.Maxrss > maxKiB {
			t.Error("that is too much memory")
		}
		if text == fill {
			r.shell(fill)
		}
	}
}

func TestUndoAFormatter(t *testing.T) {
	if _, err := exec.LookPath("gofmt"); err != nil {
		t.Skip(err)
	}
	r := undoRig(t)
	for i := range size(100, 20000) {
		r.WriteFile(fmt.Sprintf("%s/src/%d/%d.go", r.Workspace, i/100, i), fmt.Sprintf("package p\nvar  x=%d\n", i))
	}
	r.isUndone("gofmt -w src")
}

func TestUndoNpmCI(t *testing.T) {
	if _, err := exec.LookPath("npm"); err != nil || !*full {
		t.Skip("it takes npm and -full")
	}
	r := undoRig(t)
	r.shell(`for p in $(seq 20); do
	mkdir -p package/lib; seq 24000 | split -l 400 - package/lib/f
	echo "{\"name\":\"p$p\",\"version\":\"1.0.0\",\"bin\":\"lib/faa\"}" >package/package.json; tar czf p$p.tgz package; rm -r package
done
echo {} >package.json; npm install --offline --no-audit --cache .npm ./p*.tgz; echo patched >>node_modules/p1/lib/fab`)
	r.isUndone("npm ci --offline --no-audit --cache .npm")
}

// A file that fits the bound is kept, and one that does not is named, but only if it changes.
func TestUndoALargeFile(t *testing.T) {
	r, mebibytes := undoRig(t), size(8, 2000)
	r.shell(fmt.Sprintf("yes | head -c %dM >big", mebibytes))
	const edit = "echo x | dd of=big conv=notrunc status=none"
	r.isUndone(edit)

	config := r.Home + "/.config/sbx/config.toml"
	r.WriteFile(config, fmt.Sprintf("undo_size = '%dM'", mebibytes))
	for text, want := range map[string]string{": >>big": "", edit: "sbx: cannot undo the change to big: it does not fit in undo_size\n"} {
		if out, err := r.Sbx("run", "-c", text).CombinedOutput(); err != nil || string(out) != want {
			t.Errorf("%s: %v, %q", text, err, out)
		}
	}
}
