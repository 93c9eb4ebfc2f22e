//go:build unix

package explain

import (
	"path"
	"syscall"

	"github.com/sbx/sbx/policy"
)

// systemDenies reports a write that would fail with no sandbox too.
func systemDenies(q policy.Request) bool {
	const write = 2
	if q.Op != policy.Write {
		q.Path = path.Dir(q.Path)
	}
	err := syscall.Access(q.Path, write)
	return q.Op != policy.SetMetadata && (err == syscall.EACCES || err == syscall.EROFS)
}
