// Package broker answers the system calls that the seccomp filter sends on.
//
// It only ever adds access to the Landlock floor. For each call it copies the
// arguments once, pins what they name by descriptor, asks the policy about what
// it holds, and then acts on that same descriptor. It lets the kernel continue
// a call only where the floor would judge changed arguments safely. If the
// broker dies, every such call fails.
//
// It is empty but on Linux, for amd64 and arm64.
package broker
