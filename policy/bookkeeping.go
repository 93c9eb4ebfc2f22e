package policy

// addBookkeeping grants each file as a device is granted: it can be opened, and
// that is all. One in a writable folder needs no rule.
func (b *builder) addBookkeeping() error {
	for _, name := range b.Policy.Bookkeeping {
		at := b.trace(absolute(name, b.Workspace, b.home))
		if !at.isFile() || b.isKernelPath(at.path) {
			return invalid("bookkeeping file %q is not a regular file: make it before the run", name)
		}
		if !b.inRoot(at.path) {
			b.grants = append(b.grants, grant{name, at})
			b.add(Rule{Effect: Writable, Source: FromDevices, Path: at.path, File: true, Why: "an agent's bookkeeping"})
		}
	}
	return nil
}
