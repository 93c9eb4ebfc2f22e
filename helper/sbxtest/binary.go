// Package sbxtest supports tests that drive the built sbx binary on the real
// kernel: it builds the binary, makes fake homes and workspaces, and runs
// commands as root and as an ordinary user.
//
// A package that uses it calls Main from its TestMain.
package sbxtest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// ABIVariable holds the Landlock ABI that a prebuilt sbx was capped to.
const ABIVariable = "SBX_TEST_ABI"

// BinaryVariable names a prebuilt sbx, for machines that have no Go.
const BinaryVariable = "SBX_TEST_BINARY"

// programs is the directory of executables that one test binary's tests share.
// They are made on first use, so a test binary that starts itself pays nothing.
var programs struct {
	sync.Mutex
	dir  string
	made map[string]error
}

// Main runs the tests, removes what Binary and Self made, and returns the exit
// status, which is also 1 if the race detector found a fault in sbx.
func Main(m interface{ Run() int }) int {
	status := m.Run()
	programs.Lock()
	defer programs.Unlock()
	if printRaces(programs.dir) {
		status = 1
	}
	_ = os.RemoveAll(programs.dir)
	programs.dir, programs.made = "", nil
	return status
}

// Binary returns the path of an sbx that every user can run, outside all
// writable paths. It is built once, or copied from $SBX_TEST_BINARY.
func Binary(t testing.TB) string {
	t.Helper()
	return program(t, "sbx", 0o755, func(to string) error {
		if prebuilt := os.Getenv(BinaryVariable); prebuilt != "" {
			return copyFile(prebuilt, to)
		}
		return build(to)
	})
}

// Self returns the path of a copy of the running test binary that every user
// can run. Go's own copy lies in a private directory under /tmp.
func Self(t testing.TB) string {
	t.Helper()
	return program(t, "self.test", 0o755, func(to string) error {
		self, err := os.Executable()
		if err != nil {
			return err
		}
		return copyFile(self, to)
	})
}

func program(t testing.TB, name string, mode fs.FileMode, write func(to string) error) string {
	t.Helper()
	programs.Lock()
	defer programs.Unlock()
	if programs.dir == "" {
		dir, err := publicDir(outsideTemp)
		if err != nil {
			t.Fatal(err)
		}
		programs.dir, programs.made = dir, map[string]error{}
	}
	path := filepath.Join(programs.dir, name)
	err, tried := programs.made[name]
	if !tried {
		if err = write(path); err == nil {
			err = os.Chmod(path, mode)
		}
		programs.made[name] = err
	}
	if err != nil {
		t.Fatalf("make %s: %v", name, err)
	}
	return path
}

func build(to string) error {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return fmt.Errorf("%w: install Go, or set %s", err, BinaryVariable)
	}
	root := filepath.Dir(strings.TrimSpace(string(goMod)))
	race, cgo := "-race=false", "CGO_ENABLED=0"
	if detectsRaces() {
		race, cgo = "-race", "CGO_ENABLED=1"
	}
	cmd := exec.Command("go", "build", "-buildvcs=false", race, "-o", to, "./cmd/sbx")
	cmd.Dir, cmd.Env = root, append(os.Environ(), cgo)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, out)
	}
	// go test reuses a result until a file or directory that the test itself opened
	// changes. Listing the sources makes a change to sbx run the tests again.
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	})
}

func copyFile(from, to string) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return writeProgram(to, data)
}
