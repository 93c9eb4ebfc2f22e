package policy

import (
	"io/fs"
	"path"
	"slices"
)

// SharedMemoryDir is where shm_open(3) keeps its files on Linux.
const SharedMemoryDir = "/dev/shm"

// IsDevicePath reports a path among the device nodes.
func IsDevicePath(p string) bool { return Within(p, "/dev") && !Within(p, SharedMemoryDir) }

// IsKernelPath reports a path in a directory that is never writable: root owns the switches there.
func IsKernelPath(p string) bool { return Within(p, "/proc") || Within(p, "/sys") }

func (r *Resolved) decideFile(q Request) Decision {
	// These come first, so that no flag and no approval can lift them.
	opensDevice := q.Type&fs.ModeDevice != 0 && (q.Op == Read || q.Op == Write)
	switch {
	case q.readsOtherProcess():
		return deny(OtherProcess, "", "")
	case opensDevice && !IsDevicePath(q.Path): // a node that was left in an ordinary directory could be a disk's
		return deny(StrayDevice, "", "")
	case q.Linked:
		return deny(LinkedElsewhere, "", "")
	case q.Op == Read:
		return r.decideRead(q.Path)
	}
	return r.decideWrite(q)
}

func (r *Resolved) decideRead(p string) Decision {
	switch rule := r.Rules.highest(p, Protected); {
	case rule == nil:
		return allow(ReadableByDefault)
	case rule.Masks():
		return r.decideMasked(rule, p)
	case rule.Effect == Hidden:
		return denyBy(rule, FlagRead, p)
	default:
		return allowBy(rule)
	}
}

func (r *Resolved) decideWrite(q Request) Decision {
	rule := r.Rules.highest(q.Path, Readable)
	othersEntry := rule != nil && rule.leavesOut(q)
	if rule != nil && !rule.Effect.Denies() && !othersEntry {
		if why := r.staysInPlace(q, rule); why.Cause != NoCause {
			return Decision{Rule: rule, Why: why}
		}
		return allowBy(rule)
	}
	if q.Op == Mkdir && !r.Rules.Denies(q.Path, deniesNewDirs) {
		if grant := r.missingGrantBeneath(q.Path); grant != nil {
			return allowBy(grant)
		}
	}
	readOnly := r.Policy.Name() == ReadOnly
	d := deny(NotWritable, FlagWrite, q.Path)
	if othersEntry {
		d.Rule, d.Why = rule, OthersEntry.Reason()
	} else if rule != nil && rule.Why.Cause != ClosedHome { // that takes away reading: it could not be written anyway
		d = denyBy(rule, FlagWrite, q.Path)
	} else if readOnly {
		d.Why = ByReadOnlyMode.Reason()
	}
	if readOnly && d.Flag != "" {
		d.Flag, d.Value = FlagPolicy, string(WorkspaceWrite)
	}
	return d
}

// deniesNewDirs leaves out a closed home: that keeps what is there from being
// read, and a new directory shows nothing.
func deniesNewDirs(rule *Rule) bool { return rule.Why.Cause != ClosedHome }

// missingGrantBeneath returns a grant that cannot be used until dir is made.
func (r *Resolved) missingGrantBeneath(dir string) *Rule {
	for i := range r.Rules {
		rule := &r.Rules[i]
		missingGrant := rule.Effect == Writable && rule.Source == FromUser && rule.Absent
		if missingGrant && Within(rule.Path, dir) && !Within(rule.Existing, dir) {
			return rule
		}
	}
	return nil
}

// denyBy names flag as the way to allow p, unless another is narrower or none would do.
func denyBy(rule *Rule, flag Flag, p string) Decision {
	d := Decision{Rule: rule, Why: rule.Why}
	// A grant outranks the user's own deny only from a deeper path, and never a glob.
	canBeOutranked := rule.Source != FromUser || rule.Glob == "" && p != rule.Path
	switch cause := rule.Why.Cause; {
	case cause == Repository, cause == GitSettings, cause == NewRepository:
		d.Flag, d.Value = gitFlag(rule, p)
	case rule.Source == FromDevices && IsGPU(p):
		d.Flag = FlagAllowGPU
	case canBeOutranked:
		d.Flag, d.Value = flag, p
	}
	return d
}

// staysInPlace says why a path that grant makes writable must still stay as it
// is, if it must. Rules follow names, so the names that they hang on cannot change.
func (r *Resolved) staysInPlace(q Request, grant *Rule) Reason {
	top := q.Path == grant.Path
	grantsContentOnly := grant.Source == FromTemp || grant.Source == FromGit
	leadsToSocket := func(socket string) bool { return socket != q.Path && Within(socket, q.Path) }
	switch {
	case grant.Source == FromDevices && q.Op != Write:
		return DeviceOpensOnly.Reason()
	case grant.Source == FromGit && q.Op == Move:
		// Outside, git would write its logs and messages through a symlink.
		return GitFilesOnly.Reason()
	case top && grantsContentOnly,
		top && q.Op == Remove && grant.Source == FromWorkspace,
		// A symlink put here would redirect the next run's grant.
		top && q.Op == Move:
		return TopOfGrant.Reason()
	case q.Op == Move && slices.ContainsFunc(r.Sockets, leadsToSocket):
		return LeadsToSocket.Reason()
	case q.Op == Move, q.Op == Create && !top:
		folded := Fold(q.Path)
		for i := range r.Rules {
			if rule := &r.Rules[i]; rule.beneath(folded) {
				return LeadsToRule.With(path.Join(rule.Path, rule.Glob))
			}
		}
	}
	return Reason{}
}

// DeniesBeneath reports whether a protected or hidden path could lie inside dir.
func (r *Resolved) DeniesBeneath(dir string) bool {
	folded := Fold(dir)
	for i := range r.Rules {
		if rule := &r.Rules[i]; rule.Effect.Denies() && rule.beneath(folded) {
			return true
		}
	}
	return r.GlobBeneath(dir)
}

// GlobBeneath reports whether a glob could match inside dir. If so, moving dir
// has to be judged by all that it holds.
func (r *Resolved) GlobBeneath(dir string) bool {
	// Denying globs have the highest rank.
	for i := len(r.Rules) - 1; i >= 0 && r.Rules[i].rank() == globRank; i-- {
		if base, folded := r.Rules[i].folded, Fold(dir); Within(folded, base) || Within(base, folded) {
			return true
		}
	}
	return false
}
