package tempentry

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// inspect does not go by the inode number alone, which ext4 gives to the next new
// file at once. A file handle holds the inode's generation too: see
// name_to_handle_at(2). Where there are none, as on overlayfs, the birth time does.
func inspect(entry string) (f facts, ok bool) {
	var st unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, entry, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &st) != nil {
		return f, false
	}
	var generation []byte
	if handle, _, err := unix.NameToHandleAt(unix.AT_FDCWD, entry, 0); err == nil {
		generation = handle.Bytes()
	}
	f.identity = fmt.Sprintf("%x-%x.%x-%x", st.Ino, st.Btime.Sec, st.Btime.Nsec, generation)
	f.unique = generation != nil || st.Mask&unix.STATX_BTIME != 0
	f.isDir, f.size = st.Mode&unix.S_IFMT == unix.S_IFDIR, st.Size
	isPlainFile := st.Mode&unix.S_IFMT == unix.S_IFREG && st.Nlink == 1
	f.users = int(st.Uid) == os.Geteuid() && (f.isDir || isPlainFile)
	return f, true
}

// openDir cannot be kept waiting by a FIFO that has taken the name.
func openDir(name string) (*os.File, error) {
	return os.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
}

// touchLink sets the time of a symlink itself, by the clock and not by the kernel's
// coarser tick, which could lie before that of a file. If it fails, sbx clean keeps the entry.
func touchLink(link string) {
	now := unix.NsecToTimespec(time.Now().UnixNano())
	_ = unix.UtimesNanoAt(unix.AT_FDCWD, link, []unix.Timespec{now, now}, unix.AT_SYMLINK_NOFOLLOW)
}
