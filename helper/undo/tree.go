//go:build linux && (amd64 || arm64)

package undo

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/nofollow"
	"github.com/sbx/sbx/helper/journal"
)

const ownerAll = 0o700

// tree changes files by absolute path, and records each change first.
type tree struct {
	recorder *journal.Recorder
	cursor   nofollow.Cursor
	id       string
	temps    int
}

func (t *tree) tempName() string {
	t.temps++
	return ".sbx-undo-" + journal.ShortID(t.id) + "-" + strconv.Itoa(t.temps)
}

// place is valid until the next one is asked for.
func (t *tree) place(path string) (journal.Place, error) {
	dir, name, err := t.cursor.Parent(path)
	return journal.Place{Dir: dir, Name: name, Path: path}, err
}

// alter pins a file and has change work on it, if it has the given type.
func (t *tree) alter(path string, fileType uint32, change func(fd int, present journal.State) error) error {
	p, err := t.place(path)
	if err != nil {
		return err
	}
	fd, err := nofollow.Pin(p.Dir, p.Name)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	present, err := journal.StatAt(fd, "")
	if err != nil {
		return err
	} else if present.Type() != fileType {
		return errReplaced
	} else if err := t.recorder.Alter(journal.Place{Dir: fd, Path: path}); err != nil {
		return err
	}
	return change(fd, present)
}

var errReplaced = errors.New("it has been replaced meanwhile")

// unlock gives the owner all rights to a directory that lacks them, and returns
// its former mode. That is 0 if there was nothing to do.
func (t *tree) unlock(dir string) (mode uint32, err error) {
	s, _ := journal.Stat(&t.cursor, dir)
	if !s.IsDir() || s.Mode&ownerAll == ownerAll || int(s.UID) != unix.Geteuid() {
		return 0, nil
	}
	return s.Mode, t.alter(dir, unix.S_IFDIR, func(fd int, _ journal.State) error { return chmod(fd, s.Mode|ownerAll) })
}

func chmod(fd int, mode uint32) error { return unix.Chmod(nofollow.Link(fd), mode&^unix.S_IFMT) }

// within calls change, and if that is refused, once more with the directories unlocked.
func (t *tree) within(change func() error, dirs ...string) (err error) {
	if err = change(); !errors.Is(err, unix.EACCES) {
		return err
	}
	for _, dir := range dirs {
		mode, failed := t.unlock(dir)
		if failed != nil {
			return failed
		} else if mode == 0 {
			continue
		}
		held, failed := nofollow.OpenDir(unix.AT_FDCWD, dir) // it may move meanwhile
		if failed != nil {
			return failed
		}
		defer func() { err = cmp.Or(err, chmod(held, mode), unix.Close(held)) }()
	}
	return change()
}

// clear removes whatever is at path, with all in it.
func (t *tree) clear(path string) error {
	s, err := journal.Stat(&t.cursor, path)
	if err != nil || !s.Exists() {
		return err
	}
	flags := 0
	if s.IsDir() {
		flags = unix.AT_REMOVEDIR
		defer t.cursor.Reset()
		if err := t.within(func() error { return t.clearEntries(path) }, path); err != nil {
			return err
		}
	}
	return t.within(func() error {
		p, err := t.place(path)
		if err != nil {
			return err
		}
		return t.recorder.Remove(p, func() error { return unix.Unlinkat(p.Dir, p.Name, flags) })
	}, nofollow.Dir(path))
}

func (t *tree) clearEntries(dir string) error {
	p, err := t.place(dir)
	if err != nil {
		return err
	}
	names, err := nofollow.List(p.Dir, p.Name)
	for _, name := range names {
		if err := t.clear(dir + "/" + name); err != nil {
			return err
		}
	}
	return err
}

// move renames a file to a path that is free.
func (t *tree) move(from, to string) error {
	defer t.cursor.Reset()
	// A directory that changes its parent has to be writable itself: see rename(2).
	return t.within(func() error { return t.rename(from, to, false) }, nofollow.Dir(from), nofollow.Dir(to), from)
}

func (t *tree) rename(from, to string, replaces bool) error {
	var other nofollow.Cursor
	defer other.Reset()
	source, err := t.place(from)
	if err != nil {
		return err
	}
	dir, name, err := other.Parent(to)
	if err != nil {
		return err
	}
	return t.recorder.Rename(source, journal.Place{Dir: dir, Name: name, Path: to}, false, func() error {
		if !replaces {
			// Not every file system has the flag. The recorder has kept what a plain rename would replace.
			if err := unix.Renameat2(source.Dir, source.Name, dir, name, unix.RENAME_NOREPLACE); err != unix.EINVAL {
				return err
			}
		}
		return unix.Renameat(source.Dir, source.Name, dir, name)
	})
}

// makeWay frees a path and sees to its directory. Without --force, the plan has found both so.
func (t *tree) makeWay(path string) error {
	if err := t.needDir(nofollow.Dir(path)); err != nil {
		return err
	}
	return t.clear(path)
}

func (t *tree) needDir(dir string) error {
	if _, err := t.cursor.Dir(dir); !nofollow.Missing(err) {
		return err
	} else if err := t.makeWay(dir); err != nil {
		return err
	}
	return t.mkdir(dir, 0o777)
}

func (t *tree) mkdir(path string, mode uint32) error {
	return t.within(func() error {
		return t.create(path, func(p journal.Place) error { return unix.Mkdirat(p.Dir, p.Name, mode) })
	}, nofollow.Dir(path))
}

func (t *tree) create(path string, act func(journal.Place) error) error {
	p, err := t.place(path)
	if err != nil {
		return err
	} else if err := t.recorder.Create(p); err != nil {
		return err
	}
	return act(p)
}

// make puts a file back, in place of whatever is there. A directory gets its metadata later.
func (t *tree) make(old journal.Old) error {
	dir := nofollow.Dir(old.Path)
	if err := t.needDir(dir); err != nil {
		return err
	}
	present, err := journal.Stat(&t.cursor, old.Path)
	if err != nil || present.IsDir() && old.State.IsDir() {
		return err
	} else if present.Exists() && !present.IsDir() && !old.State.IsDir() {
		return t.within(func() error { return t.replace(old) }, dir)
	} else if present.Exists() {
		if err := t.clear(old.Path); err != nil {
			return err
		}
	}
	if old.State.IsDir() {
		return t.mkdir(old.Path, ownerAll)
	}
	return t.within(func() error { return t.createFile(old.Path, old) }, dir)
}

// replace leaves the present file whole until the old one is.
func (t *tree) replace(old journal.Old) error {
	temp := nofollow.Join(nofollow.Dir(old.Path), t.tempName())
	if err := t.createFile(temp, old); err != nil {
		return err
	}
	err := t.rename(temp, old.Path, true)
	if err != nil {
		_ = t.clear(temp) // if it stays, the next undo removes it
	}
	return err
}

// createFile makes anything but a directory, at a path that is free.
func (t *tree) createFile(path string, old journal.Old) error {
	return t.create(path, func(p journal.Place) (err error) {
		switch old.State.Type() {
		case unix.S_IFREG:
			return createRegular(p, old)
		case unix.S_IFLNK:
			err = unix.Symlinkat(old.State.Target, p.Dir, p.Name)
		case unix.S_IFIFO, unix.S_IFSOCK:
			err = unix.Mknodat(p.Dir, p.Name, old.State.Type(), 0)
		default:
			err = fmt.Errorf("a file of type %#o cannot be made", old.State.Type())
		}
		if err != nil {
			return err
		}
		return t.setMetadata(path, old.State, true)
	})
}

func createRegular(p journal.Place, old journal.Old) error {
	fd, err := unix.Openat(p.Dir, p.Name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	if err = cmp.Or(fill(fd, old), unix.Close(fd)); err != nil {
		_ = unix.Unlinkat(p.Dir, p.Name, 0) // half a file would pass for someone's work
	}
	return err
}

// rewrite puts the content back into the file that is there.
func (t *tree) rewrite(old journal.Old) error {
	return t.alter(old.Path, unix.S_IFREG, func(pinned int, present journal.State) error {
		if present.Ino != old.State.Ino {
			return errReplaced
		}
		_ = chmod(pinned, present.Mode|0o600) // if it was needed, the open fails
		if err := t.recorder.Write(journal.Place{Dir: pinned, Path: old.Path}); err != nil {
			return err
		}
		fd, err := unix.Open(nofollow.Link(pinned), unix.O_WRONLY|unix.O_TRUNC|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		return cmp.Or(fill(fd, old), unix.Close(fd))
	})
}

// fill gives an empty file its old content and metadata.
func fill(fd int, old journal.Old) error {
	kept, err := old.Content.Open()
	if err != nil {
		return err
	}
	defer unix.Close(kept)
	if err := nofollow.Copy(fd, kept, old.Content.Size()); err != nil {
		return err
	}
	present, err := journal.StatAt(fd, "")
	if err != nil {
		return err
	}
	return restoreMetadata(fd, present, old.State, true, func(fd int, mode uint32) error { return unix.Fchmod(fd, mode&^unix.S_IFMT) })
}

func (t *tree) setMetadata(path string, old journal.State, withTimes bool) error {
	return t.alter(path, old.Type(), func(fd int, present journal.State) error {
		if present.Attributes != old.Attributes {
			_ = chmod(fd, present.Mode|ownerAll) // only who may write a directory may set them: see xattr(7)
			nofollow.SetAttributes(fd, old.Attributes)
			present.Mode = 0
		}
		return restoreMetadata(fd, present, old, withTimes, chmod)
	})
}

// restoreMetadata takes the function to set the mode with, since fchmod(2) refuses an O_PATH descriptor.
func restoreMetadata(fd int, present, old journal.State, withTimes bool, chmod func(int, uint32) error) error {
	mode := old.Mode
	changesOwner := present.UID != old.UID || present.GID != old.GID
	if changesOwner && unix.Fchownat(fd, "", int(old.UID), int(old.GID), unix.AT_EMPTY_PATH) != nil && !old.IsDir() {
		// The file stays the user's, whose identity it must not lend.
		mode &^= unix.S_ISUID | unix.S_ISGID
	}
	if (changesOwner || present.Mode != mode) && old.Type() != unix.S_IFLNK {
		if err := chmod(fd, mode); err != nil {
			return err
		}
	}
	if !withTimes {
		return nil
	}
	// Only the owner may set times, and others may have written the file: see utimensat(2).
	err := unix.UtimesNanoAt(fd, "", []unix.Timespec{old.Atime, old.Mtime}, unix.AT_EMPTY_PATH)
	if err == unix.EPERM {
		return nil
	}
	return err
}
