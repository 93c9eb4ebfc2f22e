//go:build !(linux && (amd64 || arm64))

package setup

// nested is never true here: only Linux can run sbx inside sbx.
func nested() bool { return false }
