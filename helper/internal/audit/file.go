package audit

import (
	"errors"
	"io/fs"
	"os"
	"time"
)

// cause drops the path from an error of package os, since the message has it.
func cause(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}

// unfinished reports whether the log ends inside a line, as after a full disk.
func unfinished(log *os.File, path string) bool {
	reader, err := openExactly(path, os.O_RDONLY)
	if err != nil {
		return false // a log may be closed to its writers
	}
	defer reader.Close()
	// Another run's write can be seen half done, but not for long.
	for seen := int64(-1); ; time.Sleep(20 * time.Millisecond) {
		var last [1]byte
		info, err := log.Stat()
		if err != nil {
			return false
		}
		if _, err := reader.ReadAt(last[:], info.Size()-1); err != nil || last[0] == '\n' {
			return false
		}
		if seen >= 0 {
			return info.Size() == seen
		}
		seen = info.Size()
	}
}
