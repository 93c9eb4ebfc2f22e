// Package broker answers the system calls that the seccomp filter sends on.
//
// The floor is the Landlock ruleset under the command, which the kernel enforces.
// Landlock can only grant whole directories, so the floor leaves out a workspace
// that holds a protected path, and it sees neither metadata nor addresses. The
// broker runs in sbx, outside the sandbox, and makes those calls for the command
// where the policy allows them.
//
// # Invariants
//
//  1. The broker only adds access. If it dies, every trapped call fails with ENOSYS,
//     and the filter refuses the command a listener of its own.
//  2. Each argument is copied once. Another thread can change the caller's memory
//     and descriptors at any time, so only the copy is judged and used.
//  3. What is judged is what is acted on. A path is pinned by descriptor, the policy
//     is asked about the kernel's name for that descriptor, and the act uses it with
//     at most one more name, which is not followed.
//  4. A call is continued only if the kernel would safely judge whatever its
//     arguments have become, or if all that was judged is in registers or in a
//     descriptor table that no other thread has. The one
//     exception is exec, whose command rules are a guard and no guarantee.
//  5. A thread id can be reused, so after all that is read by it and before any act,
//     the caller is checked to be waiting still. judge.may does that.
//  6. A denial comes before any act, so a call that a person approves can start over.
//  7. The broker acts with no more privilege than the caller has: with its
//     capabilities and umask, under its own Landlock rulesets, and under the policy
//     of each sbx that it runs in.
//  8. A path means what it means to the caller. The broker follows symlinks itself,
//     since for the kernel /proc/self would be sbx.
//  9. The broker closes its copies of descriptors before it answers.
//  10. The broker has no rule about a path or an address. It finds the facts, and
//     policy.Resolved.Decide judges them, so that each denial is reported.
//
// # Locking
//
// Each worker is one thread with handlers of its own, which need no lock. Of the shared
// state, pathMu keeps a path where it is from its check to the act: renames take it
// exclusively, and other changes shared. [pathLock] has all of its rules. Every other
// mutex guards only the type that it is in, is taken after pathMu, and is not held
// together with another. A [Monitor] is called under none of them.
//
// # Files
//
//	broker.go    the API, and the state that outlasts a call
//	worker.go    the loop that receives calls, and what each handler can reach
//	dispatch.go  the table from system calls to handlers
//	judge*       asking the policies, the facts that they need, and reporting denials
//	actor.go     acting with the caller's privileges
//	reply.go     answering
//	lock.go      pathMu
//	file*        paths and files; file.go lists where each change is made
//	net*         sockets
//	process*     other processes, System V objects and exec
//	refusals.go  calls that come only so that the user is told, and standard error
//	nest*        programs that use Landlock, and sbx inside sbx
//	compat_*     older kernels, Docker, and the kernel's choice of errno
//	fastpath_*   speed alone
//
// Package caller reads the calling thread, and package sockdiag finds listeners.
//
// # A risk: granted directories
//
// For speed the broker widens the floor before the command starts. It grants the
// directories at the top of the workspace that hold nothing protected, and a few empty
// ones in sbx's cache, which a later mkdir at the top of the workspace moves into
// place. These are the pre-granted directories.
//
// A Landlock grant follows the inode wherever it is moved, and cannot be withdrawn. Were
// such a directory to reach a protected path, or a protected file to reach it, the
// kernel would let the command write there without the broker. What prevents that:
//
//   - No rename is ever continued, and a directory is moved only if both of its names
//     are writable throughout.
//   - Nothing is granted under a policy with a glob, which could match anywhere.
//   - A pre-granted directory is locked with flock(2), so that no other run's floor
//     grants it, and is used only while it is empty and like a new one.
//
// Settings deep in a granted directory are guarded by name alone: a call that names them
// is never continued, but one that changes its path after the check is.
//
// A program outside the sandbox that moves one during the run is not stopped, and the
// grant goes with it. The command can tell a pre-granted directory by its birth time.
//
// # Manual pages
//
// Read seccomp_unotify(2) first, above all its NOTES. Then landlock(7), openat2(2),
// path_resolution(7), O_PATH in open(2), pidfd_getfd(2) and proc(5); for the network,
// unix(7), ip(7) and sock_diag(7).
//
// The package is empty but on Linux, for amd64 and arm64.
package broker
