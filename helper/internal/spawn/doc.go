// Package spawn starts a command that confines itself between fork and exec.
//
// os/exec has no hook there, and a second Go start would cost four times as much.
// Confining a thread of this process instead would put the broker's memory
// within the command's reach.
//
// It is empty but on Linux, for amd64 and arm64.
package spawn
