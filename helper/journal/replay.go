//go:build linux && (amd64 || arm64)

package journal

import (
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/nofollow"
)

// runRecords is what one log says.
type runRecords struct {
	tracker
	before, renames []record
	left            map[string]record
	// end is how the log ends, as frames says, and size how much of it counts.
	end  error
	size int64
}

func replay(file *os.File) (*runRecords, error) {
	log, _, err := readHeader(file)
	if err != nil {
		return nil, err
	}
	r := &runRecords{left: map[string]record{}}
	var last []record
	r.end = log.frames(func(records []record) {
		r.take(last)
		last = append(last[:0], records...)
	})
	if wasKilled := r.end == io.EOF; wasKilled && !happened(last) {
		r.size = log.at
	} else {
		r.size = log.end
		r.take(last)
	}
	return r, nil
}

// happened reports whether the act of a killed run's last frame was carried out.
func happened(records []record) bool {
	var cursor nofollow.Cursor
	defer cursor.Reset()
	return !slices.ContainsFunc(records, func(r record) bool {
		if r.kind != kindUnless {
			return false
		}
		now, _ := Stat(&cursor, r.path)
		return now.Ino == r.state.Ino && now.Type() == r.state.Type()
	})
}

func (r *runRecords) take(records []record) {
	for _, rec := range records {
		switch r.apply(&rec); rec.kind {
		case kindNoted, kindKept:
			r.before = append(r.before, rec)
		case kindRename, kindExchange:
			r.renames = append(r.renames, rec)
		case kindLeft:
			r.left[rec.path] = rec
		}
	}
}

// surveyNow does what the run did not come to do at its end.
func (r *runRecords) surveyNow() {
	s := newSurveyor(&r.tracker)
	defer s.cursor.Reset()
	clear(r.left)
	for i := range r.before {
		s.survey(&r.before[i], func(origin string, _ *record, now New) { r.left[origin] = record{state: now.State} })
	}
}

// Complete ends the journal of a killed run, by the files as they are now, and
// returns the run anew. That has to come before an undo changes them. If it
// cannot be done, readers look at the files each time.
func (s Store) Complete(run Run) Run {
	if run.Status != Interrupted || run.sealed {
		return run
	}
	s.complete(run)
	return s.read(filepath.Base(run.dir))
}

func (s Store) complete(run Run) {
	log, err := os.OpenFile(run.dir+"/"+logName, os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer unlock(log)
	info, err := log.Stat()
	if err != nil || unix.Flock(int(log.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		return
	}
	// What follows a damaged frame may still be of use to someone.
	records, err := replay(log)
	if err != nil || records.end != io.EOF || log.Truncate(records.size) != nil {
		return
	}
	dir, err := unix.Open(run.dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(dir)
	r := &Recorder{config: Config{Store: s}, tracker: records.tracker}
	r.writer = writer{
		config: &r.config, path: run.dir, dir: dir, log: log, size: records.size,
		bytes: run.Bytes - records.size, rebuildable: run.rebuildable, mayNotEvict: true,
	}
	c := closer{Recorder: r, surveyor: newSurveyor(&r.tracker)}
	c.surveyAll()
	c.seal(endedUnseen, info.ModTime())
}
