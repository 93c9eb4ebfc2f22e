//go:build amd64 || arm64

package limits

import (
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/sbx/sbx/helper/internal/scratch"
)

// Files lists the entries that the run has made in /dev/shm. They take memory that no process need show.
type Files func() []string

func (f Files) bytes() (total uint64) {
	const blockSize = 512
	for _, top := range f() {
		// What cannot be listed is not counted.
		_ = filepath.WalkDir(top, func(_ string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				if info, err := entry.Info(); err == nil {
					total += uint64(info.Sys().(*syscall.Stat_t).Blocks) * blockSize
				}
			}
			return nil
		})
	}
	return total
}

// Free removes them, for a run that has passed its limit.
func (f Files) Free() {
	for _, top := range f() {
		_ = scratch.Remove(top) // sbx clean tries again
	}
}

// withFiles adds the files to the memory of the processes. A page of a file that is
// mapped must count once, so beside the files only private memory does.
func (m *meter) withFiles(members []process, ofProcesses uint64) uint64 {
	files := m.files.bytes()
	if files == 0 || files+ofProcesses <= m.limits.Memory {
		return files + ofProcesses
	}
	room := m.limits.Memory - min(files, m.limits.Memory)
	return max(ofProcesses, files+sumShares(members, process.private, room))
}

func (p process) private() uint64 {
	if p.borrowsMemory() {
		return 0
	}
	bytes, _ := p.sum("smaps_rollup", "Pss_Anon", "SwapPss")
	return bytes
}
