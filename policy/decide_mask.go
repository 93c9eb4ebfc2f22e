package policy

// Masks reports a rule that hides a file and lets a copy without its secrets be read.
func (r *Rule) Masks() bool { return r.Why.Cause == ByMask || r.Why.Cause == GitToken }

// decideMasked judges a read of p, for which rule is the highest and masks. A mask
// only takes away: where the other rules hide p, there is no copy either.
func (r *Resolved) decideMasked(rule *Rule, p string) Decision {
	folded := Fold(p)
	for i := len(r.Rules) - 1; i >= 0; i-- {
		other := &r.Rules[i]
		if other.Effect == Protected || other.Masks() || !other.covers(p, folded) {
			continue
		}
		if other.Effect == Hidden {
			return denyBy(other, FlagRead, p)
		}
		break
	}
	d := denyBy(rule, FlagRead, p)
	d.Masked = true
	return d
}

// CopyFor reports whether a program, known by its name, gets a masked copy in place
// of the denied read. Git would commit the placeholders over a tracked file, so it
// gets only its own config.
func (d Decision) CopyFor(program string) bool {
	return d.Masked && (d.Why.Cause == GitToken || program != "git")
}
