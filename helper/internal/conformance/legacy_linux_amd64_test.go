package conformance

import "golang.org/x/sys/unix"

var legacyCalls = []call{
	{"open", unix.SYS_OPEN, opens, []role{aPath, aOpenFlags, aMode}, true, 3},
	{"creat", unix.SYS_CREAT, opens, []role{aPath, aMode}, true, 1},
	{"mkdir", unix.SYS_MKDIR, makes, []role{aPath, aMode}, false, 1},
	{"mknod", unix.SYS_MKNOD, makes, []role{aPath, aNodeMode, aDevice}, false, 1},
	{"symlink", unix.SYS_SYMLINK, makes, []role{aText, aPath}, false, 1},
	{"unlink", unix.SYS_UNLINK, removes, []role{aPath}, false, 1},
	{"rmdir", unix.SYS_RMDIR, removes, []role{aPath}, false, 1},
	{"rename", unix.SYS_RENAME, renames, []role{aPath, aPath}, false, 1},
	{"link", unix.SYS_LINK, links, []role{aPath, aPath}, false, 1},
	{"chmod", unix.SYS_CHMOD, chmods, []role{aPath, aMode}, true, 1},
	{"chown", unix.SYS_CHOWN, chowns, []role{aPath, aOwner, aOwner}, true, 1},
	{"lchown", unix.SYS_LCHOWN, chowns, []role{aPath, aOwner, aOwner}, false, 1},
	{"utime", unix.SYS_UTIME, setsTimes, []role{aPath, aUtimbuf}, true, 1},
	{"utimes", unix.SYS_UTIMES, setsTimes, []role{aPath, aTimevals}, true, 1},
	{"futimesat", unix.SYS_FUTIMESAT, setsTimes, []role{aDir, aPath, aTimevals}, true, 1},
}
