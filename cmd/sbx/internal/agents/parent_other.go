//go:build !linux && !darwin

package agents

// directoryOf leaves the current directory: no policy confines here.
func directoryOf(int) (string, error) { return "", nil }
