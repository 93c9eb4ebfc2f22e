package proc

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Identity names a process by its id and its start time, so that no later one
// passes for it. It is "" for a process that is gone.
func Identity(pid int) string {
	const startTime = 22
	stat := ReadStat(pid)
	if len(stat) == 0 {
		return ""
	}
	return fmt.Sprintf("%d@%d", pid, stat.Int(startTime))
}

// Listeners returns the sockets that listen on a TCP port, at any address, as
// the links in /proc/PID/fd spell them.
func Listeners(port uint16) (sockets []string, _ error) {
	const address, state, inode, listening = 1, 3, 9, "0A"
	ending := fmt.Sprintf(":%04X", port)
	for _, table := range []string{"tcp", "tcp6"} {
		file, err := os.Open("/proc/net/" + table)
		if errors.Is(err, fs.ErrNotExist) {
			continue // a kernel without IPv6
		} else if err != nil {
			return nil, err
		}
		lines := bufio.NewScanner(file)
		for lines.Scan(); lines.Scan(); { // the first is the heading
			fields := strings.Fields(lines.Text())
			if len(fields) <= inode || fields[state] != listening {
				break // the kernel lists them before all connections
			}
			if strings.HasSuffix(fields[address], ending) {
				sockets = append(sockets, "socket:["+fields[inode]+"]")
			}
		}
		if err := errors.Join(lines.Err(), file.Close()); err != nil {
			return nil, err
		}
	}
	return sockets, nil
}

// Serve reports whether the port has a listener, and all that it has belong to
// descendants of the processes with these identities.
func Serve(identities []string, port uint16) bool {
	sockets, err := Listeners(port)
	if err != nil || len(sockets) == 0 {
		return false
	}
	for _, identity := range identities {
		number, _, _ := strings.Cut(identity, "@")
		pid, err := strconv.Atoi(number)
		if err != nil {
			continue
		}
		// Whose children were listed is certain only afterwards.
		if left := without(slices.Clone(sockets), (&Tree{self: pid}).Members()); Identity(pid) == identity {
			sockets = left
		}
	}
	return len(sockets) == 0
}

// without drops the sockets that one of the processes has open.
func without(sockets []string, pids []int) []string {
	for _, pid := range pids {
		dir := "/proc/" + strconv.Itoa(pid) + "/fd/"
		for _, fd := range numbered(dir) {
			link, _ := os.Readlink(dir + strconv.Itoa(fd)) // it may be closed by now
			if sockets = slices.DeleteFunc(sockets, func(socket string) bool { return socket == link }); len(sockets) == 0 {
				return nil
			}
		}
	}
	return sockets
}
