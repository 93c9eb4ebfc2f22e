//go:build !linux

package sbxtest

// ABI is 0, since there is no Landlock here.
func ABI() int { return 0 }
