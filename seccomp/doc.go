// Package seccomp builds the system call filter of a sandboxed command, and
// speaks to the kernel's listener for the calls that the filter sends on.
//
// A filter sees registers only. Whatever depends on a path or an address is
// left to Landlock or the broker. A call that the table does not list fails
// with ENOSYS, and a foreign architecture's ends the process.
//
// To print the rules with their reasons, run go run ./seccomp/internal/dump.
// See seccomp(2) for filters, and seccomp_unotify(2) for the listener.
//
// It is empty but on Linux, for amd64 and arm64.
package seccomp

//go:generate go run ./internal/gen
//go:generate go test -run Compiled . -update
//go:generate go test -run Golden ./internal/dump -update
