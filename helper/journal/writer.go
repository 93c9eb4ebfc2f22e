//go:build linux && (amd64 || arm64)

package journal

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/nofollow"
)

const (
	logName = "log"
	// pinnedName is an empty file that marks a run as Config.Pinned.
	pinnedName = "pinned"
	// rebuildableDir holds the kept files that a build, or the run that was
	// undone, can make again, so that they can be evicted first.
	rebuildableDir = "rebuildable"
	// maxCommand bounds the bytes of the command line that the header has.
	maxCommand = 4096
)

var (
	errNoRoot   = errors.New("there is no state directory")
	errTooLarge = errors.New("it does not fit in undo_size")
	errNoSpace  = errors.New("the journal's disk is full")
)

// writer fills a run's directory.
type writer struct {
	config *Config
	// path is the directory, and is empty until the first change. dir is open on it.
	path string
	dir  int
	// log is locked for as long as the run goes on. Its frames end at size.
	log  *os.File
	size int64
	buf  []byte
	// err is why the log takes no more records. Later ones would be misread without those that it lacks.
	err error

	copies int
	// bytes is the space that the kept files take, and rebuildable the part of it in rebuildableDir.
	bytes, rebuildable int64
	hasRebuildableDir  bool
	// evictions counts how often rebuildableDir was emptied.
	evictions int
	// mayNotEvict is set for a reader, which completes a log.
	mayNotEvict bool
	// crossesMounts is set once a link has failed for that reason.
	crossesMounts bool
	buildDirs     buildDirs
}

// open makes the directory, if this is the first change.
func (w *writer) open() error {
	if w.log == nil && w.err == nil {
		if err := w.withSpace(w.create); err != nil {
			w.err = fmt.Errorf("cannot write the undo journal: %w", err)
		}
	}
	return w.err
}

func (w *writer) create() (err error) {
	c, now := w.config, time.Now()
	if c.Store.Root == "" {
		return errNoRoot
	}
	dir := c.Store.dir() + "/" + runName(now, c.ID)
	if err := makeDir(dir); err != nil {
		return err
	}
	log, err := os.OpenFile(dir+"/"+logName, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	defer func() {
		if err != nil {
			_ = log.Close()
			_ = os.RemoveAll(dir)
		}
	}()
	if err != nil {
		return err
	}
	_ = unix.Flock(int(log.Fd()), unix.LOCK_EX) // without locks, the run looks killed until it ends
	h := Header{c.ID, c.Store.Workspace, shorten(c.Command), now, now.Add(c.MaxAge), c.Undoes, c.Paths}
	head := frame([]byte(magic), h.code)
	_ = log.Chmod(0o600) // see makeDir
	if _, err := log.Write(head); err != nil {
		return err
	}
	if c.Pinned {
		if err := os.WriteFile(dir+"/"+pinnedName, nil, 0o600); err != nil {
			return err
		}
	}
	if w.dir, err = unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
		return err
	}
	w.path, w.log, w.size = dir, log, int64(len(head))
	return nil
}

// makeDir makes a private directory, and those above it. The umask is whichever
// the broker last took on from the command.
func makeDir(dir string) error {
	err := os.Mkdir(dir, 0o700)
	if errors.Is(err, fs.ErrNotExist) && makeDir(path.Dir(dir)) == nil {
		err = os.Mkdir(dir, 0o700)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return os.Chmod(dir, 0o700)
}

func shorten(command []string) (short []string) {
	room := maxCommand
	for _, word := range command {
		if len(word) >= room {
			return append(short, word[:room]+"...")
		}
		short, room = append(short, word), room-len(word)-1
	}
	return short
}

// append writes one frame, and returns where it starts.
func (w *writer) append(records []record) (start int64, err error) {
	if len(records) == 0 {
		return w.size, nil
	} else if err := w.open(); err != nil {
		return w.size, err
	}
	start, w.buf = w.size, frameOf(w.buf[:0], records)
	return start, w.write(w.buf)
}

func (w *writer) write(data []byte) error {
	if w.err != nil {
		return w.err
	}
	err := w.withSpace(func() error {
		_, err := w.log.WriteAt(data, w.size)
		return err
	})
	if err != nil {
		_ = w.log.Truncate(w.size) // readers drop half a frame anyway
		w.err = fmt.Errorf("cannot write the undo journal: %w", err)
		return w.err
	}
	w.size += int64(len(data))
	return nil
}

// retract takes back the last frame, and the files that were kept for it.
func (w *writer) retract(start int64, records []record) {
	if start < w.size {
		if err := w.log.Truncate(start); err != nil {
			w.err = fmt.Errorf("cannot write the undo journal: %w", err)
		}
		w.size = start
	}
	for _, r := range records {
		if r.blob != "" && unix.Unlinkat(w.dir, r.blob, 0) == nil {
			w.count(r.blob, -r.state.space)
		}
	}
}

func (w *writer) count(blob string, bytes int64) {
	w.bytes += bytes
	if isRebuildable(blob) {
		w.rebuildable += bytes
	}
}

func isRebuildable(blob string) bool { return path.Dir(blob) == rebuildableDir }

// method is how a file is kept.
type method bool

const (
	byCopy method = false
	// byLink is for a file that is about to lose its name. A rename into the
	// journal would be a call fewer, but the command could tell: its descriptors
	// would lead to a hidden path, and inotify would report a move.
	byLink method = true
)

// linkName is the name of a file that is kept by a link, by which unshare finds it again.
// It is long because ext4 searches each block of a directory from its start:
// with few names to a block, 10,000 links take 40 ms and not 160.
func linkName(s State) string { return fmt.Sprintf("i%080d", s.Ino) }

// keep stores a regular file, and returns its name in the run's directory.
func (w *writer) keep(p Place, origin string, s State, how method) (blob string, err error) {
	if err := w.open(); err != nil {
		return "", err
	}
	// The origin counts: sources do not become rebuildable by a move into node_modules.
	isBuilt := w.buildDirs.holds(nofollow.Dir(origin), w.config.Store.Workspace)
	prefix, rebuildable := "", isBuilt && !w.config.Pinned || w.config.Spare[origin]
	if !w.fits(s.space, rebuildable) {
		return "", errTooLarge
	}
	if rebuildable {
		if !w.hasRebuildableDir {
			w.hasRebuildableDir = makeDir(w.path+"/"+rebuildableDir) == nil
		}
		prefix = rebuildableDir + "/"
	}
	// Through another link, the kept file could still change. That is a small
	// risk beside copying all that pnpm has linked, and readers notice it.
	isSafe := s.Links == 1 || isBuilt
	// Whoever holds a lock file open tells by its link count that it was removed.
	mayBeLock := s.Size == 0
	if how == byLink && isSafe && !mayBeLock && !w.crossesMounts {
		blob = prefix + linkName(s)
		err = unix.Linkat(p.Dir, p.Name, w.dir, blob, 0)
		w.crossesMounts = err == unix.EXDEV && !w.sameMountAsWorkspace()
	}
	if blob == "" || err != nil {
		w.copies++
		blob = prefix + "c" + strconv.Itoa(w.copies)
		if err := w.copy(p, s, blob); err != nil {
			return "", err
		}
	}
	w.count(blob, s.space)
	return blob, nil
}

func (w *writer) sameMountAsWorkspace() bool {
	workspace, err := nofollow.OpenDir(unix.AT_FDCWD, w.config.Store.Workspace)
	if err != nil {
		return false
	}
	defer unix.Close(workspace)
	return sameMount(workspace, w.dir)
}

// copy gives the copy the file's time, by which readers tell that it is whole.
func (w *writer) copy(p Place, s State, blob string) error {
	from, err := nofollow.Open(p.Dir, p.Name)
	if err == unix.EACCES {
		defer makeReadable(p, s)()
		from, err = nofollow.Open(p.Dir, p.Name)
	}
	if err != nil {
		return fmt.Errorf("it could not be read: %w", err)
	}
	defer unix.Close(from)
	if now, err := StatAt(from, ""); err != nil || now.Ino != s.Ino || !now.IsRegular() {
		return errors.New("it was replaced meanwhile")
	}
	if !w.makeRoom(s.space, isRebuildable(blob) && !w.config.isUndo()) {
		return errNoSpace
	}
	to, err := unix.Openat(w.dir, blob, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err == nil {
		err = nofollow.Copy(to, from, s.Size)
		err = cmp.Or(err, unix.UtimesNanoAt(w.dir, blob, []unix.Timespec{s.Atime, s.Mtime}, 0), unix.Close(to))
	}
	if err != nil {
		_ = unix.Unlinkat(w.dir, blob, 0)
		return fmt.Errorf("it could not be copied: %w", err)
	}
	return nil
}

// makeReadable lets the owner read a file that it could only write or remove,
// until restore is called. Reading its attributes takes that too: see xattr(7).
func makeReadable(p Place, s State) (restore func()) {
	fd, err := nofollow.Pin(p.Dir, p.Name)
	if err != nil {
		return func() {}
	}
	now, _ := StatAt(fd, "")
	mode := now.Mode &^ unix.S_IFMT
	changed := now.Ino == s.Ino && now.IsRegular() && unix.Chmod(nofollow.Link(fd), mode|unix.S_IRUSR) == nil
	return func() {
		if changed {
			_ = unix.Chmod(nofollow.Link(fd), mode) // it has just worked
		}
		_ = unix.Close(fd)
	}
}

// unshare replaces the link to a file, if there is one, by a copy. If that
// fails the link stays, and readers notice should the file change.
func (w *writer) unshare(fd int, s State) {
	if w.log == nil {
		return
	}
	for _, blob := range []string{linkName(s), rebuildableDir + "/" + linkName(s)} {
		if kept, _ := StatAt(w.dir, blob); kept.Ino == s.Ino && w.copy(Place{Dir: fd}, s, blob+"c") == nil {
			_ = unix.Renameat(w.dir, blob+"c", w.dir, blob)
		}
	}
}

// close releases the run's lock.
func (w *writer) close() {
	unlock(w.log)
	_ = unix.Close(w.dir)
}
