// Package caller gives the broker access to a thread that waits in a trapped
// system call: to its memory, its descriptors and its status. It judges nothing.
//
// The thread is known only by its id, which the kernel reuses once the thread has
// died. So whatever was read or opened counts as the caller's only after a later
// [Thread.StillWaiting] has succeeded. Other threads can change the memory and
// the descriptor table at any time, so each argument has to be copied once, and
// the copy used from then on. See the NOTES of seccomp_unotify(2).
//
// Everything here needs ptrace access to the caller: see "Ptrace access mode
// checking" in ptrace(2).
//
// It is empty but on Linux, for amd64 and arm64.
package caller
