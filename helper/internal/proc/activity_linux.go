package proc

import (
	"path"
	"slices"
	"strconv"
	"strings"
)

// ActivityOf samples a process.
func ActivityOf(pid int) Activity {
	const userTime, systemTime = 14, 15
	stat := ReadStat(pid)
	busy := slices.ContainsFunc(Threads(pid), func(thread int) bool {
		if stat := ReadStat(thread); len(stat) > 0 && (stat[0] == "R" || stat[0] == "D") {
			return true
		}
		// It has output for a slow reader, or its call is with the broker: see proc_pid_wchan(5).
		waitsIn, _ := Read(pid, "task/"+strconv.Itoa(thread)+"/wchan")
		return strings.Contains(waitsIn, "pipe_write") || strings.HasPrefix(waitsIn, "seccomp")
	})
	return Activity{busy, stat.Int(userTime) + stat.Int(systemTime)}
}

// Describe names a process for a person, such as "node vite". It returns "" for one that has exited.
func Describe(pid int) string {
	const longest = 40
	text, _ := Read(pid, "cmdline")
	words := strings.FieldsFunc(text, func(r rune) bool { return r == 0 })
	if len(words) == 0 {
		return ""
	}
	name := path.Base(words[0])
	if len(words) > 1 && !strings.HasPrefix(words[1], "-") {
		name += " " + path.Base(words[1])
	}
	return strings.ToValidUTF8(name[:min(len(name), longest)], "")
}
