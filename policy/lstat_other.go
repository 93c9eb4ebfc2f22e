//go:build !linux && !darwin

package policy

import "os"

func lookAt(p string) node {
	info, err := os.Lstat(p)
	if err != nil {
		return node{err: err}
	}
	return node{mode: info.Mode(), changed: info.ModTime().UnixNano(), size: info.Size()}
}
