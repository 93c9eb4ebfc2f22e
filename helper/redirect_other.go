//go:build !unix

package helper

import "os"

// replaceStream makes target the stream that has the number fd, and returns what that was.
func replaceStream(fd int, target *os.File) (former *os.File, putBack func(), _ error) {
	stream := &os.Stdout
	if fd == 2 {
		stream = &os.Stderr
	}
	former, *stream = *stream, target
	return former, func() { *stream = former }, nil
}
