// Package proc knows which processes belong to a command, and ends them.
//
// It finds them by descent from the calling process, never by name or group.
package proc
