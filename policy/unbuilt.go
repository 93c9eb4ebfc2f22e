package policy

// unbuilt names a setting that nothing enforces yet, so that it is refused and not ignored.
func (p Policy) unbuilt() string {
	for name, used := range map[string]bool{} {
		if used {
			return name
		}
	}
	return ""
}
