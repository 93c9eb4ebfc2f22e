package config

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/sbx/sbx/policy"
)

const (
	maxFileBytes = 1 << 20
	// maxEntries bounds a file's settings, each item of a list counted.
	maxEntries = 5000
)

// place is a file, and a line of it unless that is 0.
type place struct {
	name string
	line int
}

func (p place) String() string {
	if p.line == 0 {
		return p.name
	}
	return p.name + ":" + strconv.Itoa(p.line)
}

// fault is an error that matches policy.ErrInvalid.
type fault struct{ error }

func (f fault) Unwrap() []error { return []error{f.error, policy.ErrInvalid} }

func (p place) errorf(format string, args ...any) error {
	return fault{fmt.Errorf("%s: %w", p, fmt.Errorf(format, args...))}
}

func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// readFile returns a file's bytes. If seen is set, it has to be that very file.
func readFile(name string, seen fs.FileInfo) (raw []byte, info fs.FileInfo, err error) {
	var f *os.File
	if seen == nil {
		f, err = openNamed(name)
	} else {
		f, err = os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a FIFO could have taken its place
	}
	if errors.Is(err, errNoWriter) {
		return nil, nil, place{name: name}.errorf("%w", err)
	} else if err != nil {
		return nil, nil, unreadable(name, err)
	}
	defer f.Close()
	if info, err = f.Stat(); err != nil {
		return nil, nil, unreadable(name, err)
	}
	if seen != nil && (!os.SameFile(seen, info) || !info.Mode().IsRegular()) {
		return nil, nil, place{name: name}.errorf("it was replaced while sbx read it: try again")
	}
	buffer := bytes.NewBuffer(make([]byte, 0, min(info.Size(), maxFileBytes)+bytes.MinRead))
	if _, err := buffer.ReadFrom(io.LimitReader(f, maxFileBytes+1)); err != nil {
		return nil, nil, unreadable(name, err)
	}
	if buffer.Len() > maxFileBytes {
		return nil, nil, tooLarge(name)
	}
	return buffer.Bytes(), info, nil
}

func tooLarge(name string) error {
	return place{name: name}.errorf("the file is over 1 MB: shorten it")
}

func unreadable(name string, err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return place{name: name}.errorf("cannot read it: %w: check its name and permissions", err)
}

// plainText gives UTF-8 with bare line feeds, however the file was saved.
func plainText(name string, raw []byte) ([]byte, error) {
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if len(raw) >= 2 && len(raw)%2 == 0 && order.Uint16(raw) == 0xfeff {
			units := make([]uint16, len(raw)/2)
			_, _ = binary.Decode(raw, order, units) // the sizes agree
			raw = []byte(string(utf16.Decode(units)))
		}
	}
	text := bytes.TrimPrefix(raw, []byte("\ufeff"))
	if bytes.IndexByte(text, '\r') >= 0 {
		text = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
	}
	at := place{name: name}
	for line := range bytes.Lines(text) {
		if at.line++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, at.errorf("this is not UTF-8 text: save the file as UTF-8")
		}
	}
	return text, nil
}

// nearest returns the name that takes the fewest edits to reach from word.
func nearest(word string, names []string) string {
	word = word[:min(len(word), 64)]
	best, fewest := "", 0
	for _, name := range names {
		if n := edits(word, name); best == "" || n < fewest {
			best, fewest = name, n
		}
	}
	return best
}

// edits counts the letters to add and to drop. Unlike a count of replacements,
// it does not favour short names that share nothing with the word.
func edits(a, b string) int {
	shared := make([]int, len(b)+1)
	for i := range len(a) {
		diagonal := 0
		for j := range len(b) {
			// Setting this bit makes ASCII letters lower case.
			if a[i]|0x20 == b[j]|0x20 {
				diagonal++
			}
			diagonal, shared[j+1] = shared[j+1], max(diagonal, shared[j], shared[j+1])
		}
	}
	return len(a) + len(b) - 2*shared[len(b)]
}
