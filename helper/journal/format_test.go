//go:build linux && (amd64 || arm64)

package journal

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// sample unpacks the stored journal. It is an archive since git keeps no times.
func sample(t *testing.T) (Store, []Run) {
	root := t.TempDir()
	if out, err := exec.Command("tar", "-C", root, "--no-same-owner", "-xzf", "testdata/v1.tar.gz").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	store := Store{Root: root, Workspace: "/tmp/sample/work"}
	runs, err := store.Runs()
	if err != nil || len(runs) != 4 {
		t.Fatalf("%d runs: %v", len(runs), err)
	}
	return store, runs
}

// The sample must never be made anew: it stands for what users have on their disks.
func TestStoredSample(t *testing.T) {
	store, runs := sample(t)
	var got strings.Builder
	for _, run := range runs {
		run = store.Complete(run)
		span, err := Load([]Run{run})
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprintf(&got, "%q status %d, %v, undoes %d, gaps %d\n", run.Command, run.Status, run.Counts, len(run.Undoes), len(span.Gaps))
		for _, d := range span.Deltas {
			fmt.Fprintf(&got, "  %q %o %o %q\n", d.Change(run.Workspace), d.Old.State.Mode, d.New.State.Mode, d.Old.State.Target+d.Old.Lost+content(d.Old))
		}
	}
	if want, err := os.ReadFile("testdata/v1.txt"); err != nil || got.String() != string(want) {
		t.Errorf("%v; the sample reads as:\n%s", err, &got)
	}
}

func content(old Old) string {
	fd, err := old.Content.Open()
	if err != nil {
		return ""
	}
	file := os.NewFile(uintptr(fd), "")
	defer file.Close()
	data, _ := io.ReadAll(file)
	return string(data)
}

func TestLaterVersionIsRefused(t *testing.T) {
	store, runs := sample(t)
	log, _ := os.ReadFile(runs[0].dir + "/log")
	if err := os.WriteFile(runs[0].dir+"/log", []byte(strings.Replace(string(log), "journal 1", "journal 2", 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	runs, _ = store.Runs()
	if _, err := Load(runs); !errors.Is(err, errVersion) {
		t.Errorf("got %v", err)
	}
}

func TestRecordsNameOnlyPlainPaths(t *testing.T) {
	for _, bad := range []record{
		{kind: kindKept, path: "/a/../b"},
		{kind: kindKept, path: "relative"},
		{kind: kindKept, path: "/a", blob: "../log"},
		{kind: kindRename, path: "/a", other: "/"},
		{kind: 99, path: "/a"},
	} {
		log, _, err := readHeader(strings.NewReader(string(frameOf(frame([]byte(magic), new(Header).code), []record{bad}))))
		if err == nil {
			err = log.frames(func([]record) {})
		}
		if !errors.Is(err, errDamaged) {
			t.Errorf("%+v gave %v", bad, err)
		}
	}
}
