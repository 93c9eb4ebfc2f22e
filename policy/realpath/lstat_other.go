//go:build !linux && !darwin

package realpath

import "os"

// Lstat looks at p, and follows no symlink in its last name.
func Lstat(p string) Info {
	info, err := os.Lstat(p)
	if err != nil {
		return Info{Err: err}
	}
	return Info{Mode: info.Mode(), Modified: info.ModTime().UnixNano(), Size: info.Size()}
}
