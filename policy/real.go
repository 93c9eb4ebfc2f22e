package policy

// RealPath follows the symlinks of an absolute path, which need not exist.
func RealPath(p string) string { return tracer{}.trace(p).path }
