//go:build !linux

package proc

// EndMarked finds no mark here.
func EndMarked(string) bool { return false }
