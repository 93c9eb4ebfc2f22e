//go:build unix

package resolve

import "syscall"

// readable reports whether a file's permissions could let this user read it.
func readable(p string) bool { return syscall.Access(p, 4) != syscall.EACCES }
