package helper

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

const defaultPath = "/usr/local/bin:/usr/bin:/bin"

func getenv(env []string, name string) (string, bool) {
	for _, entry := range slices.Backward(env) {
		// Windows spells it Path.
		if key, value, ok := strings.Cut(entry, "="); ok && (key == name || runtime.GOOS == "windows" && strings.EqualFold(key, name)) {
			return value, true
		}
	}
	return "", false
}

// findProgram searches the command's PATH, not the helper's, as a shell would.
func findProgram(name string, env []string) (string, error) {
	if filepath.Base(name) != name {
		return exec.LookPath(name)
	}
	dirs, ok := getenv(env, "PATH")
	if !ok {
		dirs = defaultPath
	}
	missing := exec.ErrNotFound
	for _, dir := range filepath.SplitList(dirs) {
		candidate := cmp.Or(dir, ".") + string(filepath.Separator) + name
		path, err := exec.LookPath(candidate)
		if err == nil {
			return path, nil
		}
		// A folder that cannot be searched is no sign of the program.
		if errors.Is(err, fs.ErrPermission) && exists(candidate) {
			missing = syscall.EACCES
		}
	}
	return "", missing
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// NotStarted is the outcome of a program that could not be executed.
func NotStarted(name string, err error) Outcome {
	var errno syscall.Errno
	switch {
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return Outcome{ExitCode: ExitNotFound, Err: fmt.Errorf("%s: %w", name, ErrNotFound)}
	case errors.As(err, &errno):
		err = errno
	}
	return Outcome{ExitCode: ExitNotExecutable, Err: fmt.Errorf("%s: %w: %w", name, ErrNotExecutable, err)}
}

// Status is a process's exit status as a shell gives it.
func Status(state *os.ProcessState) int {
	const killed = 128
	if s, ok := state.Sys().(syscall.WaitStatus); ok && s.Signaled() {
		return killed + int(s.Signal())
	}
	return state.ExitCode()
}

func realPath(path string) (string, error) {
	path, err := Absolute(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}
