package proc

import (
	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/proc/lineage"
)

const zombie = 5 // SZOMB

// list returns the processes that have not exited.
func list() ([]lineage.Process, error) {
	all, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	var listing []lineage.Process
	for i := range all {
		if p := &all[i]; p.Proc.P_stat != zombie {
			listing = append(listing, lineage.Process{
				ID: int(p.Proc.P_pid), Parent: int(p.Eproc.Ppid), Group: int(p.Eproc.Pgid), Born: p.Proc.P_starttime.Nano(),
			})
		}
	}
	return listing, err
}
