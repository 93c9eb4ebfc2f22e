//go:build !unix

package policy

func readable(string) bool { return true }
