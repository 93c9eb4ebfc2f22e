package policy

import (
	"slices"
	"strconv"
	"strings"
)

// Landlock keeps the command out of those entries of /proc/PID that take the
// right to trace the process. The broker is not confined, so where it opens
// files for the command, these lists do the same. See proc_pid(5) and
// "Ptrace access mode checking" in ptrace(2).

// publicEntries can be opened without that right. One that a later kernel adds counts as closed.
var publicEntries = []string{
	"arch_status", "attr", "autogroup", "cgroup", "children", "cmdline", "comm", "coredump_filter", "cpu_resctrl_groups",
	"cpuset", "gid_map", "ksm_merging_pages", "ksm_stat", "limits", "loginuid", "mountinfo", "mounts", "mountstats", "net",
	"oom_adj", "oom_score", "oom_score_adj", "projid_map", "sched", "schedstat", "sessionid", "setgroups", "stat", "statm",
	"status", "timens_offsets", "uid_map", "wchan",
}

// ownSettings are the entries that a process of the sandbox may write:
// debuggers need mem, and thread libraries comm.
var ownSettings = []string{"mem", "comm", "oom_score_adj", "coredump_filter", "clear_refs"}

// ProcEntry returns the process that a path under /proc belongs to, or 0, and
// the rest of the path, whether it is the process's or one of its threads'.
func ProcEntry(p string) (pid int, entry string) {
	rest, ok := strings.CutPrefix(p, "/proc/")
	if !ok {
		return 0, ""
	}
	first, entry, _ := strings.Cut(rest, "/")
	pid, err := strconv.Atoi(first)
	if err != nil {
		return 0, ""
	}
	if thread, ok := strings.CutPrefix(entry, "task/"); ok {
		_, entry, _ = strings.Cut(thread, "/")
	}
	return pid, entry
}

func (q Request) readsOtherProcess() bool {
	if q.Process != Outside {
		return false
	}
	_, entry := ProcEntry(q.Path)
	top, _, _ := strings.Cut(entry, "/")
	return !slices.Contains(publicEntries, top)
}

func (q Request) setsOwnProcess() bool {
	if q.Process != Inside || q.Op != Write {
		return false
	}
	_, entry := ProcEntry(q.Path)
	return slices.Contains(ownSettings, entry)
}
