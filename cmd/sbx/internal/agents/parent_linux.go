package agents

import (
	"os"
	"strconv"
)

// directoryOf returns the current directory of a process.
func directoryOf(pid int) (string, error) { return os.Readlink("/proc/" + strconv.Itoa(pid) + "/cwd") }
