//go:build linux && (amd64 || arm64)

package patch

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"slices"
	"strconv"
)

const (
	// base85 is git's alphabet, which is not that of encoding/ascii85.
	base85 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
	// lengths has the letter that starts a line of 1 to 52 bytes.
	lengths = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
)

// literal prints whole content as a hunk of a binary patch.
func (p Printer) literal(content []byte) {
	var packed bytes.Buffer
	packer := zlib.NewWriter(&packed)
	_, _ = packer.Write(content) // a bytes.Buffer does not fail
	_ = packer.Close()
	p.line("", "literal "+strconv.Itoa(len(content)))
	for part := range slices.Chunk(packed.Bytes(), len(lengths)) {
		line := []byte{lengths[len(part)-1]}
		for group := range slices.Chunk(part, 4) {
			var padded [4]byte
			var digits [5]byte
			copy(padded[:], group)
			for i, n := len(digits)-1, binary.BigEndian.Uint32(padded[:]); i >= 0; i, n = i-1, n/85 {
				digits[i] = base85[n%85]
			}
			line = append(line, digits[:]...)
		}
		p.line("", string(line))
	}
	p.line("", "")
}
