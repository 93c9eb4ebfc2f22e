//go:build linux && (amd64 || arm64)

package journal

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// The format is stored: later releases must read testdata/v1.tar.gz as this one does.
//
// A run is a directory that holds a file named log and the kept files. The log
// is the line in magic and then frames: a length and a CRC-32 (IEEE), each four
// bytes and little-endian, and that many bytes of fields. Numbers are varints
// as in encoding/binary, and strings are a length and raw bytes.
//
// The first frame is the Header. Each later one holds records, and is written
// before the act that they describe. The last is a trailer of fixed size, so
// that history need not read the rest. A log without one was cut short.

const (
	magicPrefix = "sbx journal "
	magic       = magicPrefix + "1\n"
	frameHead   = 8
	// maxFrame keeps a damaged length from being believed.
	maxFrame = 64 << 20
)

var (
	errDamaged = errors.New("its journal is damaged")
	errVersion = errors.New("its journal was written by a later release of sbx")
)

// Header describes a run.
type Header struct {
	ID, Workspace string
	Command       []string
	// Start is the time of the first change, and Expires when the run may be evicted.
	Start, Expires time.Time
	// Undoes lists the runs that this one undoes, if it is an undo, and Paths
	// the paths that it was limited to.
	Undoes, Paths []string
}

type recordKind uint8

// The numbers are stored.
const (
	// kindNoted has the state of an origin before it is renamed or its metadata changes.
	kindNoted recordKind = 1
	// kindKept has all that restores an origin. No later change to it is
	// recorded, nor one to a path beneath it that has no record yet.
	kindKept recordKind = 2
	// kindRename moves path to other, and kindExchange exchanges them. They are
	// the paths of the moment, not origins.
	kindRename   recordKind = 3
	kindExchange recordKind = 4
	// kindUnless says that its frame's act did not happen if path still has the
	// inode. Only the last frame of a killed run can be in such doubt.
	kindUnless recordKind = 5
	// kindLeft has the state in which the run left an origin, unless that is absent.
	kindLeft recordKind = 6
	// kindTrailer starts the last frame.
	kindTrailer recordKind = 7
)

type recordFlags uint8

const (
	// flagAgain marks a kindKept that follows a kindNoted of the same origin.
	flagAgain recordFlags = 1 << iota
	// flagInPlace marks a kindKept for a file that is written to, not removed.
	flagInPlace
	// flagSame marks a kindLeft for a file that turned out not to have changed.
	flagSame
	// flagUnknown marks a kindLeft for a path that could not be examined.
	flagUnknown
)

// record is one fact. Every kind has every field, of which the empty ones take a byte each.
type record struct {
	kind        recordKind
	flags       recordFlags
	path, other string
	state       State
	// blob names the kept file in the run's directory. If there should be one
	// and is none, lost says why.
	blob, lost string
}

// codec reads or writes fields, so that each layout is spelled out once.
type codec struct {
	data    []byte
	reading bool
	failed  bool
}

func number[T ~uint8 | ~uint32 | ~uint64 | ~int64 | ~int](c *codec, field *T) {
	if !c.reading {
		c.data = binary.AppendUvarint(c.data, uint64(*field))
	} else if value, n := binary.Uvarint(c.data); n > 0 {
		*field, c.data = T(value), c.data[n:]
	} else {
		c.failed = true
	}
}

// length codes the size of something that takes at least a byte for each element.
func (c *codec) length(n int) int {
	if number(c, &n); c.reading && (n < 0 || n > len(c.data)) {
		c.failed = true
		return 0
	}
	return n
}

func (c *codec) text(field *string) {
	if n := c.length(len(*field)); c.reading {
		*field, c.data = string(c.data[:n]), c.data[n:]
	} else {
		c.data = append(c.data, *field...)
	}
}

func (c *codec) texts(field *[]string) {
	if n := c.length(len(*field)); c.reading && n > 0 {
		*field = make([]string, n)
	}
	for i := range *field {
		c.text(&(*field)[i])
	}
}

func (c *codec) timespec(field *unix.Timespec) {
	number(c, &field.Sec)
	number(c, &field.Nsec)
}

func (c *codec) time(field *time.Time) {
	t := unix.Timespec{Sec: field.Unix(), Nsec: int64(field.Nanosecond())}
	if c.timespec(&t); c.reading {
		*field = time.Unix(t.Unix())
	}
}

func (h *Header) code(c *codec) {
	c.text(&h.ID)
	c.text(&h.Workspace)
	c.texts(&h.Command)
	c.time(&h.Start)
	c.time(&h.Expires)
	c.texts(&h.Undoes)
	c.texts(&h.Paths)
}

func (r *record) code(c *codec) {
	number(c, &r.kind)
	number(c, &r.flags)
	c.text(&r.path)
	c.text(&r.other)
	c.text(&r.blob)
	c.text(&r.lost)
	s := &r.state
	if number(c, &s.Mode); s.Exists() {
		number(c, &s.UID)
		number(c, &s.GID)
		number(c, &s.Size)
		c.timespec(&s.Atime)
		c.timespec(&s.Mtime)
		number(c, &s.Ino)
		number(c, &s.Links)
		if s.IsDir() {
			c.text((*string)(&s.Attributes))
		} else {
			c.text(&s.Target)
		}
	}
}

// valid keeps a record from naming anything but what it seems to.
func (r *record) valid() bool {
	isPlain := func(p string) bool { return path.IsAbs(p) && path.Clean(p) == p && p != "/" }
	isKnown := r.kind >= kindNoted && r.kind <= kindLeft
	hasOther := r.kind == kindRename || r.kind == kindExchange
	blob := strings.TrimPrefix(r.blob, rebuildableDir+"/")
	otherIsPlain := !hasOther || isPlain(r.other)
	return isKnown && isPlain(r.path) && otherIsPlain && !strings.ContainsAny(blob, "/.")
}

// frame appends a frame with whatever fill writes.
func frame(to []byte, fill func(*codec)) []byte {
	start := len(to)
	c := codec{data: append(to, make([]byte, frameHead)...)}
	fill(&c)
	head, body := c.data[start:], c.data[start+frameHead:]
	binary.LittleEndian.PutUint32(head, uint32(len(body)))
	binary.LittleEndian.PutUint32(head[4:], crc32.ChecksumIEEE(body))
	return c.data
}

func frameOf(to []byte, records []record) []byte {
	return frame(to, func(c *codec) {
		for i := range records {
			records[i].code(c)
		}
	})
}

// trailer ends the log of a run that was not cut short. Its fields are not
// varints but little-endian words.
type trailer struct {
	Kind   recordKind
	Ending ending
	// End is in nanoseconds since 1970. The run takes Bytes on disk, of which
	// Rebuildable are in rebuildableDir.
	End, Bytes, Rebuildable                   int64
	Created, Modified, Deleted, Renamed, Lost int64
}

// ending is how a log came by its trailer. The numbers are stored.
type ending uint8

const (
	endedWell    ending = 0
	endedOnFault ending = 1 // an undo that stopped on an error
	endedUnseen  ending = 2 // a run that was killed, whose log a later reader completed
)

const trailerSize = frameHead + 2 + 8*8

func (t *trailer) code(c *codec) {
	var err error
	if c.reading {
		_, err = binary.Decode(c.data, binary.LittleEndian, t)
	} else {
		c.data, err = binary.Append(c.data, binary.LittleEndian, t)
	}
	c.failed = err != nil || t.Kind != kindTrailer
}

// logReader reads a log from its start.
type logReader struct {
	in  *bufio.Reader
	buf []byte
	// at is where the latest frame starts, and end where it ends.
	at, end int64
}

// next returns a reader of the next frame. It gives io.EOF at the end, and
// io.ErrUnexpectedEOF for a frame that reaches beyond the end.
func (l *logReader) next() (*codec, error) {
	var head [frameHead]byte
	if _, err := io.ReadFull(l.in, head[:]); err != nil {
		return nil, err
	}
	size := int(binary.LittleEndian.Uint32(head[:]))
	if size == 0 || size > maxFrame {
		return nil, errDamaged
	}
	if size > cap(l.buf) {
		l.buf = make([]byte, size)
	}
	body := l.buf[:size]
	if _, err := io.ReadFull(l.in, body); err == io.EOF {
		return nil, io.ErrUnexpectedEOF
	} else if err != nil {
		return nil, err
	}
	if crc32.ChecksumIEEE(body) != binary.LittleEndian.Uint32(head[4:]) {
		return nil, errDamaged
	}
	l.at, l.end = l.end, l.end+frameHead+int64(size)
	return &codec{data: body, reading: true}, nil
}

// readHeader starts to read a log.
func readHeader(log io.ReaderAt) (*logReader, Header, error) {
	const anySize = 1 << 62
	l, h := &logReader{in: bufio.NewReader(io.NewSectionReader(log, 0, anySize)), end: int64(len(magic))}, Header{}
	switch line, _ := l.in.ReadSlice('\n'); {
	case string(line) == magic:
	case strings.HasPrefix(string(line), magicPrefix) && len(line) <= len(magic)+1:
		return nil, h, errVersion
	default:
		return nil, h, errDamaged
	}
	c, err := l.next()
	if err != nil {
		return nil, h, errDamaged
	}
	if h.code(c); c.failed {
		return nil, Header{}, errDamaged
	}
	return l, h, nil
}

// readTrailer reports whether a log of the given size has one.
func readTrailer(log io.ReaderAt, size int64) (t trailer, ok bool) {
	l := logReader{in: bufio.NewReaderSize(io.NewSectionReader(log, max(size-trailerSize, 0), trailerSize), trailerSize)}
	c, err := l.next()
	if err != nil {
		return t, false
	}
	t.code(c)
	return t, !c.failed
}

// frames calls visit with the records of each frame, which are valid until it
// returns. It returns nil at the trailer, and otherwise what next does.
func (l *logReader) frames(visit func([]record)) error {
	for records := []record(nil); ; {
		c, err := l.next()
		if err != nil {
			return err
		} else if recordKind(c.data[0]) == kindTrailer {
			return nil
		}
		for records = records[:0]; len(c.data) > 0; {
			var r record
			if r.code(c); c.failed || !r.valid() {
				return errDamaged
			}
			records = append(records, r)
		}
		visit(records)
	}
}
