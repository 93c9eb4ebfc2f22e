package proc

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Read returns a file of /proc/PID. It stays clear of package os, whose
// poller costs more than the read.
func Read(pid int, name string) (string, error) {
	fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	var text []byte
	var buf [4096]byte
	for {
		n, err := unix.Read(fd, buf[:])
		if n <= 0 {
			return string(text), err
		}
		// status comes in one piece if it fits, and is read for many calls.
		if text = append(text, buf[:n]...); n < len(buf) && name == "status" {
			return string(text), nil
		}
	}
}

// Fields is a file of "Name:\tvalue" lines, such as status or fdinfo.
type Fields string

// Status reads /proc/PID/status.
func Status(pid int) (Fields, error) {
	text, err := Read(pid, "status")
	return Fields(text), err
}

// Text returns the first word of a field that is not the file's first, or "".
// The kernel escapes newlines in a process's name, so it cannot fake one.
func (f Fields) Text(name string) string {
	_, rest, _ := strings.Cut(string(f), "\n"+name+":\t")
	return rest[:max(strings.IndexAny(rest, " \t\n"), 0)]
}

// Name returns the program's name, which is the first field.
func (f Fields) Name() string {
	line, _, _ := strings.Cut(string(f), "\n")
	return strings.TrimPrefix(line, "Name:\t")
}

// Int returns a decimal field, or 0.
func (f Fields) Int(name string) int {
	n, _ := strconv.Atoi(f.Text(name))
	return n
}

// Bits returns a field that is written in the given base, or 0.
func (f Fields) Bits(name string, base int) uint64 {
	n, _ := strconv.ParseUint(f.Text(name), base, 64)
	return n
}

// Stat is the fields of /proc/PID/stat after the name. It is empty for a process that is gone.
type Stat []string

// ReadStat reads /proc/PID/stat.
func ReadStat(pid int) Stat {
	text, _ := Read(pid, "stat")
	return strings.Fields(text[strings.LastIndexByte(text, ')')+1:])
}

// Int returns a field by its number in proc(5), from 4 on, or 0.
func (s Stat) Int(number int) int64 {
	if number-3 >= len(s) {
		return 0
	}
	n, _ := strconv.ParseInt(s[number-3], 10, 64)
	return n
}

// Terminal returns the device number of a process's controlling terminal, or 0.
func Terminal(pid int) uint64 { return uint64(uint32(ReadStat(pid).Int(7))) }

// ListDir reads the names in a directory that is open for reading, but for "." and "..".
func ListDir(dir int) (names []string, err error) {
	buf := make([]byte, 8192)
	for {
		n, err := unix.Getdents(dir, buf)
		if n <= 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buf[:n], -1, names)
	}
}
