package toolchain

import (
	"encoding/binary"
	"iter"
	"os"
	"syscall"
)

// sqliteRows yields the raw rows of all tables WITHOUT ROWID in a database, in no order. A
// driver would add megabytes and milliseconds to every start for this one use. Rows that are
// still in the write-ahead log are missed. See https://www.sqlite.org/fileformat.html, 1.6.
func sqliteRows(file string) iter.Seq[string] {
	return func(yield func(string) bool) {
		f, err := os.OpenFile(file, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return
		}
		defer f.Close()
		const headerBytes, smallestPage = 100, 512
		header := make([]byte, headerBytes)
		_, err = f.ReadAt(header, 0)
		db := database{f, int(binary.BigEndian.Uint16(header[16:]))}
		if err != nil || db.pageSize < smallestPage || header[20] != 0 { // no bytes are reserved
			return
		}
		for number := uint32(2); ; number++ {
			page := db.page(number)
			if page == nil {
				return
			}
			for _, cell := range cellsOf(page) {
				if !yield(db.row(cell)) {
					return
				}
			}
		}
	}
}

type database struct {
	*os.File
	pageSize int
}

// page returns nil past the end. The first has the number 1.
func (db database) page(number uint32) []byte {
	page := make([]byte, db.pageSize)
	if _, err := db.ReadAt(page, (int64(number)-1)*int64(db.pageSize)); err != nil {
		return nil
	}
	return page
}

// cellsOf returns the cells of an index's page, each from its size to the end of the page.
func cellsOf(page []byte) (cells [][]byte) {
	const interior, leaf = 2, 10
	pointers, child := page[8:], 0
	if page[0] == interior {
		pointers, child = page[12:], 4
	} else if page[0] != leaf {
		return nil
	}
	for i := range min(int(binary.BigEndian.Uint16(page[3:])), len(pointers)/2) {
		if at := int(binary.BigEndian.Uint16(pointers[2*i:])) + child; at < len(page) {
			cells = append(cells, page[at:])
		}
	}
	return cells
}

// row joins the part in a cell to its overflow pages. It returns "" for a damaged one.
func (db database) row(cell []byte) string {
	size := 0
	for more := true; more && len(cell) > 0 && size <= maxLockFile; cell = cell[1:] {
		size, more = size<<7|int(cell[0]&0x7f), cell[0] >= 0x80
	}
	most, least := (db.pageSize-12)*64/255-23, (db.pageSize-12)*32/255-23
	if size <= most {
		return string(cell[:min(size, len(cell))])
	}
	local := least + (size-least)%(db.pageSize-4)
	if local > most {
		local = least
	}
	if size > maxLockFile || local+4 > len(cell) {
		return ""
	}
	row := append(make([]byte, 0, size+db.pageSize), cell[:local]...)
	for next := cell[local:]; len(row) < size; {
		if next = db.page(binary.BigEndian.Uint32(next)); next == nil {
			return ""
		}
		row = append(row, next[4:]...)
	}
	return string(row[:size])
}
