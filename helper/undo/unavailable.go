package undo

import (
	"os"
	"runtime"
)

// Unavailable says why this process can neither read a journal nor undo, or returns "".
func Unavailable() string {
	switch {
	case runtime.GOOS != "linux", runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64":
		return "only on Linux, for amd64 and arm64, does sbx see what a command changes"
	case os.Getenv("SBX_SANDBOX") != "": // for the message: it is the policy that keeps a command from the journal
		return "a command inside sbx cannot see or undo runs, and its own changes are part of the outer run"
	}
	return ""
}
