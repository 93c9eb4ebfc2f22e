//go:build unix

package main

import (
	"cmp"
	"strconv"

	"github.com/creack/pty"
	"github.com/rogpeppe/go-internal/testscript"
)

func init() { commands["resize"] = command(3, cmdResize) }

// cmdResize is "resize NAME ROWS COLUMNS", for a job that has a terminal.
func cmdResize(ts *testscript.TestScript, args []string) {
	rows, badRows := strconv.ParseUint(args[1], 10, 16)
	columns, badColumns := strconv.ParseUint(args[2], 10, 16)
	ts.Check(cmp.Or(badRows, badColumns))
	ts.Check(pty.Setsize(findJob(ts, args[0]).terminal, &pty.Winsize{Rows: uint16(rows), Cols: uint16(columns)}))
}
