// Package gitindex checks that a git index names only paths in its working tree.
//
// Git checks a path when it adds it, and not when it reads the index back. An
// entry for a submodule at ../../tmp/x has the next "git status" run whatever
// that repository's settings say.
package gitindex

import (
	"bytes"
	"encoding/binary"
	"strings"
)

const (
	headerSize   = 12
	statSize     = 40
	flagExtended = 0x4000
	lengthMask   = 0xfff
)

// Safe reports whether git would find only proper paths in data. What is no
// index at all is safe, since git refuses it. The file does not say how
// long its hashes are; the repository's settings do.
func Safe(data []byte, hashSize int) bool {
	if !bytes.HasPrefix(data, []byte("DIRC")) || len(data) < headerSize {
		return true
	}
	whole, escapes := read(data, hashSize, nil)
	return whole && !escapes
}

// Names returns the paths that an index lists, or none if it cannot be read to its end.
func Names(data []byte) (names []string) {
	if !bytes.HasPrefix(data, []byte("DIRC")) || len(data) < headerSize {
		return nil
	}
	const sha1Size, sha256Size = 20, 32
	for _, hashSize := range []int{sha1Size, sha256Size} {
		names = names[:0]
		if whole, _ := read(data, hashSize, func(name []byte) { names = append(names, string(name)) }); whole {
			return names
		}
	}
	return nil
}

// read reports whether data parses to its end, and whether it has an improper path.
// visit, if set, sees each path.
func read(data []byte, hashSize int, visit func(name []byte)) (whole, escapes bool) {
	version, count := binary.BigEndian.Uint32(data[4:]), binary.BigEndian.Uint32(data[8:])
	rest, name := data[headerSize:], []byte(nil)
	for range count {
		at := statSize + hashSize + 2
		if len(rest) < at+3 {
			return false, escapes
		}
		flags := binary.BigEndian.Uint16(rest[at-2:])
		if flags&flagExtended != 0 {
			at += 2
		}
		keep := 0
		if version == 4 { // each name says how much of the one before it to drop
			drop, size := varint(rest[at:])
			if keep, at = len(name)-drop, at+size; size == 0 || keep < 0 {
				return false, escapes
			}
		}
		end := bytes.IndexByte(rest[at:], 0)
		if end < 0 || min(keep+end, lengthMask) != int(flags&lengthMask) {
			return false, escapes
		}
		name = append(name[:keep], rest[at:at+end]...)
		if visit != nil {
			visit(name)
		}
		escapes = escapes || improper(string(unseen(name, keep)))
		if at += end + 1; version != 4 {
			at = (at + 7) &^ 7
		}
		rest = rest[min(at, len(rest)):]
	}
	for len(rest) >= 8+hashSize {
		size := uint64(binary.BigEndian.Uint32(rest[4:]))
		if size > uint64(len(rest)-8) {
			return false, escapes
		}
		rest = rest[8+size:]
	}
	return len(rest) == hashSize && !endsInOffsets(data, hashSize), escapes
}

// endsInOffsets finds the extension that could point git at entries which lie
// inside others. Git writes it only if index.threads is set, and looks for it from the end.
func endsInOffsets(data []byte, hashSize int) bool {
	const sizeWithSHA1 = 8 + 4 + 20
	tail := data[max(len(data)-hashSize-sizeWithSHA1-12, 0):]
	return bytes.Contains(tail, []byte("EOIE\x00\x00\x00"))
}

// varint reads git's own encoding, which adds one at each step.
func varint(data []byte) (value, size int) {
	for i, b := range data[:min(len(data), 3)] {
		if value = value<<7 | int(b&0x7f); b < 0x80 {
			return value, i + 1
		}
		value++
	}
	return 0, 0
}

// unseen returns the end of name that can be improper, if its first keep bytes
// began a proper name. Checking each name whole would take quadratic time.
func unseen(name []byte, keep int) []byte {
	const longest = len("/.git")
	if keep <= longest {
		return name
	}
	_, parts, _ := bytes.Cut(name[keep-longest:], []byte("/"))
	return parts
}

// improper leaves out the empty name, by which a split index refers to its base.
func improper(name string) bool {
	if strings.HasPrefix(name, "/") {
		return true
	}
	for part := range strings.SplitSeq(name, "/") {
		if part == ".." || strings.EqualFold(part, ".git") {
			return true
		}
	}
	return false
}
