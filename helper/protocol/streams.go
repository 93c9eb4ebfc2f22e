package protocol

import (
	"io"
	"os"
	"time"
)

// DrainFor bounds the wait for a stream that a process outside the tree was handed.
const DrainFor = 2 * time.Second

// Drain copies a stream until it ends or w fails, which the command meets as a broken pipe.
func Drain(w io.Writer, stream *os.File) {
	defer stream.Close()
	// Most streams stay short, and a flood needs whole pipefuls.
	if _, err := io.CopyN(w, stream, 1<<10); err == nil {
		_, _ = io.CopyBuffer(w, struct{ io.Reader }{stream}, make([]byte, 64<<10))
	}
}
