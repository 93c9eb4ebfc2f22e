package policy

import "slices"

// AuditPath returns where the policy's audit log really lies. The helper opens
// it unconfined, so the way there may hold no symlink that a command could have made.
func AuditPath(p Policy, h Host) (string, error) {
	b, err := newBuilder(p, h)
	if err != nil {
		return "", err
	}
	at, glob, err := b.locate(p.Audit)
	if err != nil {
		return "", err
	} else if glob != "" {
		at = b.trace(absolute(p.Audit, b.Workspace, b.home)) // it is one name, whatever its letters
	}
	var writable []string
	for _, text := range slices.Concat(p.Write, []string{b.Workspace, "/tmp", sharedMemory, b.env.get("TMPDIR"), b.ownFolder("XDG_CACHE_HOME", ".cache")}) {
		if root, _, err := b.locate(text); err == nil && text != "" && root.path != "/" {
			writable = append(writable, root.path)
		}
	}
	for _, link := range at.links {
		if withinAny(link, writable) {
			return "", invalid("audit log %q follows the symlink %q, which a sandboxed command could have made: if you trust it, name %q itself", p.Audit, link, at.path)
		}
	}
	return at.path, nil
}

// CheckAudit refuses a policy under which the command could alter the log at path.
func (r *Resolved) CheckAudit(path string) error {
	for _, rule := range r.Rules {
		if r.Policy.Waives(Protect) && rule.Effect == Writable && Within(path, rule.Path) {
			return invalid("audit log %q lies in a writable folder, and protect is waived: put it elsewhere, or drop the waiver", path)
		}
	}
	if d := r.Decide(Request{Op: Write, Path: path}); d.Allowed {
		return invalid("audit log %q would be writable by the command (%s): put it elsewhere, or drop that rule", path, d.Why)
	}
	return nil
}
