// Package explain collects a run's denials, finds the flags that would allow
// them, and puts them into words. It also answers sbx why.
//
// It is not trusted: it asks the policy, and nothing that is enforced depends
// on it. It has no compatibility promise.
package explain

import (
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/sbx/sbx/helper/protocol"
	"github.com/sbx/sbx/policy"
)

const (
	// MaxListed is how many denials a run's outcome holds.
	MaxListed = 256
	// maxBytes bounds a Log, at about 100,000 targets. Past it the older half goes.
	maxBytes   = 40 << 20
	eventBytes = 320
)

// event is a denied act. A later one has a higher order.
type event struct {
	policy.Request
	policy.Decision
	order int
}

func (e event) denial() protocol.Denial {
	d := protocol.Denial{Action: e.Verb(), Target: e.Target(), Reason: e.Why.String(), Guarded: e.guard() != ""}
	if e.Op == policy.SystemCall || e.Op == policy.Signal {
		d.Remedy = outsideOnly
	}
	return d
}

// guard is the hidden or protected path that the target lies in, if any.
func (e event) guard() string {
	if e.Rule == nil || !e.Rule.Effect.Denies() {
		return ""
	}
	return e.Rule.Path
}

// Log collects denials, one for each action and target. It is safe for concurrent use.
type Log struct {
	mu                     sync.Mutex
	events                 map[[2]string]event
	added, size, forgotten int
	complaints             []complaint
}

// Add records a denial, unless it is probing that tools always do, or an error message.
func (l *Log) Add(q policy.Request, d policy.Decision) {
	if q.Op != policy.Complain && IsProbe(q) {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if q.Op == policy.Complain {
		l.complaints = append(l.complaints[max(len(l.complaints)-maxComplaints+1, 0):], complaint{q.Path, q.Command})
		return
	}
	if l.events == nil {
		l.events = map[[2]string]event{}
	}
	key := keyOf(q, d)
	old, seen := l.events[key]
	if !seen {
		l.size += eventBytes + len(key[1])
	} else if old.Op == policy.Move {
		q, d = old.Request, old.Decision // what allows a move allows the rest
	}
	l.added++
	l.events[key] = event{q, d, l.added}
	if l.size > maxBytes {
		for _, e := range l.sorted()[len(l.events)/2:] {
			key := keyOf(e.Request, e.Decision)
			delete(l.events, key)
			l.size -= eventBytes + len(key[1])
			l.forgotten++
		}
	}
}

// keyOf is the same for denials of which the latest is enough. ps and its kin
// try every process, which would push all else out of the list.
func keyOf(q policy.Request, d policy.Decision) [2]string {
	if d.Why.Cause == policy.OtherProcess {
		return [2]string{q.Verb(), "/proc"}
	}
	return [2]string{q.Verb(), q.Target()}
}

func (l *Log) sorted() []event {
	return slices.SortedFunc(maps.Values(l.events), func(a, b event) int { return b.order - a.order })
}

// latestFirst also says how many were forgotten.
func (l *Log) latestFirst() ([]event, int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sorted(), l.forgotten
}

func (l *Log) complaintsSoFar() []complaint {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.complaints)
}

// isUneventful reports that nothing was denied, or only the lock that git status does without.
func (l *Log) isUneventful() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.events {
		if !strings.HasSuffix(e.Path, "/index.lock") {
			return false
		}
	}
	return len(l.complaints) == 0
}

// probes are acts by a part of their target.
type probes []struct{ part, who string }

// harmless are what programs try and do well without. They are left out.
var harmless = probes{
	{"/nscd/socket", "glibc, before it reads /etc/passwd"},
	{"/run/systemd/userdb/", "glibc's user lookup"},
	{"/go/telemetry", "the go command's counters"},
	{"/__pycache__", "Python, beside its installed modules"},
	{"/.cargo/.package-cache", "cargo's lock on a home that it only reads"},
	{"/.cargo/.global-cache", "cargo's record of what it used"},
	{"/caches/modules-2/metadata-", "Gradle, before it opens the user's cache for reading"},
	{"/dotnet/metadata", "dotnet, to learn whether it could install workloads"},
	{"/.local/share/NuGet", "NuGet's record that it has nothing to migrate"},
	{"/usr/lib/chromium/extensions", "Debian's Chromium"},
	{"[2001:4860:4860::8888]:443", "Chromium's test for an IPv6 route"},
}

// doubtful are mostly harmless, and sometimes the cause. They come last, and only after a failure or an error message.
var doubtful = probes{
	{"/environ", "ps, for every process"},
	{"/index.lock", "git status does without, git add does not"},
	{"accounts.google.com:443", "Chromium, at every start"},
	{"update.googleapis.com:443", "the same"},
	{"clients2.google.com:443", "the same"},
	{"/dbus/system_bus_socket", "desktop libraries"},
	{"_history", "shells and interpreters, on their way out"},
	{"/.lesshst", "less, on its way out"},
	{"/.viminf", "vim, on its way out"},
	{"/.claude.json.", "Claude Code, before it tries the file itself"},
	{"/.claude/backups", "the same"},
	{"/.claude/.last-cleanup", "Claude Code, at every start"},
	{"/.claude/rm-guard", "the same"},
	{"/.claude/session", "the same"},
	{"/.claude/shell-snapshots", "Claude Code starts a login shell instead"},
	{"/.codex/shell_snapshots", "so does Codex"},
	{"/.codex/.tmp", "Codex, at every start"},
	{"/.codex/tmp", "the same"},
}

// probedCalls are tried by libraries to see what the kernel has, and by browsers for their own sandbox.
var probedCalls = []string{"keyctl", "add_key", "request_key", "perf_event_open", "bpf", "userfaultfd", "clone", "quotactl", "syslog"}

// isDoubtful takes in reads of a closed home, where most tools look for settings that they can do without.
func isDoubtful(e event) bool {
	isLookForSettings := e.Op == policy.Read && (e.Why.Cause == policy.ClosedHome || e.Why.Cause == policy.OtherProcess)
	isProbedCall := e.Op == policy.SystemCall && slices.Contains(probedCalls, e.Command)
	// Tools copy what they cannot link, and remove empty directories upwards until that fails.
	hasFallback := e.Via == policy.Link || e.Why.Cause == policy.TopOfGrant
	// The go command makes ~/.config for its counters, and many a tool does likewise.
	makesBaseDir := e.Op == policy.Mkdir && slices.Contains([]string{".config", ".cache", ".local"}, path.Base(e.Path))
	return makesBaseDir || isLookForSettings || isProbedCall || hasFallback || doubtful.match(e.Request)
}

func (all probes) match(q policy.Request) bool {
	target := q.Target()
	return q.Op != policy.Execute && slices.ContainsFunc(all, func(p struct{ part, who string }) bool { return strings.Contains(target, p.part) })
}

// IsProbe reports an act that programs try and do well without.
func IsProbe(q policy.Request) bool { return harmless.match(q) }
