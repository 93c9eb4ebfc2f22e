//go:build !unix

package pool

import "syscall"

func ownSession() *syscall.SysProcAttr { return nil }
