package helper

import "syscall"

// unpaced has nothing to choose on macOS.
func unpaced(_, _ string, _ syscall.RawConn) error { return nil }
