package config

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/sbx/sbx/policy/bounded"
)

// writerWithin is how long a FIFO may lack a writer. One that the same command line
// starts, or that waits for a reader as password managers do, is there much sooner.
const writerWithin = time.Second

// openNamed opens a file that the user has named, which may be a pipe. Opening a
// FIFO waits for its other end: see fifo(7).
func openNamed(name string) (*os.File, error) {
	if info, err := os.Stat(name); err != nil || info.Mode().Type() != fs.ModeNamedPipe {
		return os.Open(name)
	}
	f, err := bounded.Wait(writerWithin, func() (*os.File, error) { return os.Open(name) })
	if !errors.Is(err, bounded.ErrTimeout) {
		return f, err
	}
	// A writer ends the open that still waits.
	if writer, err := os.OpenFile(name, os.O_WRONLY|syscall.O_NONBLOCK, 0); err == nil {
		_ = writer.Close()
	}
	return nil, errNoWriter
}

var errNoWriter = errors.New("it is a FIFO that nothing writes to: start the writer first, or name a file")
