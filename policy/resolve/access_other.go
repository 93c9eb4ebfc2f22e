//go:build !unix

package resolve

func readable(string) bool { return true }
