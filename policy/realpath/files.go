package realpath

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
)

// Absolute takes a path from the current directory. Unlike filepath.Abs it
// neither trusts $PWD nor cleans away a ".." that follows a symlink.
func Absolute(p string) (string, error) {
	if filepath.IsAbs(p) {
		return p, nil
	}
	dir, err := syscall.Getwd()
	if err != nil {
		return "", fmt.Errorf("find the current folder: %w: change to one that exists", err)
	}
	if p == "" || p == "." {
		return dir, nil
	}
	return dir + string(filepath.Separator) + p, nil
}

// Existing returns the absolute path, free of symlinks, of something that has to exist.
func Existing(p string) (string, error) {
	full, err := Absolute(p)
	if err != nil || p == "" { // getcwd(3) returns no symlink
		return full, err
	}
	return filepath.EvalSymlinks(full)
}

// Exists reports whether p leads to anything.
func Exists(p string) bool {
	_, err := os.Stat(p)
	return err == nil
}

// ReadFile returns at most limit bytes of a file. A FIFO cannot keep it waiting.
func ReadFile(p string, limit int64) (string, error) {
	f, err := os.OpenFile(p, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, limit))
	return string(text), err
}
