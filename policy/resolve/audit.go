package resolve

import (
	"slices"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/hostenv"
)

// AuditPath returns where the policy's audit log really lies. The helper opens
// it unconfined, so the way there may hold no symlink that a command could have made.
func AuditPath(p policy.Policy, h Host) (string, error) {
	m, err := inspect(p, h, 0)
	if err != nil {
		return "", err
	}
	at, glob, err := m.locate(p.Audit)
	if err != nil {
		return "", err
	} else if glob != "" {
		at = m.Follow(m.absolute(p.Audit)) // it is one name, whatever its letters
	}
	var writable []string
	byDefault := []string{m.workspace.Path, "/tmp", policy.SharedMemoryDir, m.Env.Get("TMPDIR"), m.Env.Own(hostenv.Cache)}
	for _, text := range slices.Concat(p.Write, byDefault) {
		if root, _, err := m.locate(text); err == nil && text != "" && root.Path != "/" {
			writable = append(writable, root.Path)
		}
	}
	for _, link := range at.Links {
		if policy.WithinAny(link, writable) {
			return "", plantedLink("audit log ", p.Audit, link, at.Path)
		}
	}
	return at.Path, nil
}

// CheckAudit refuses a policy under which the command could alter the log at path.
func CheckAudit(r *policy.Resolved, path string) error {
	for _, rule := range r.Rules {
		if r.Policy.Waives(policy.Protect) && rule.Effect == policy.Writable && policy.Within(path, rule.Path) {
			return policy.Invalid("audit log %q lies in a writable folder, and protect is waived: put it elsewhere, or drop the waiver", path)
		}
	}
	if d := r.Decide(policy.Request{Op: policy.Write, Path: path}); d.Allowed {
		return policy.Invalid("audit log %q would be writable by the command (%s): put it elsewhere, or drop that rule", path, d.Why)
	}
	return nil
}
