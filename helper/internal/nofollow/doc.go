// Package nofollow reaches, copies and compares files whose names a sandboxed
// command controlled. No function follows a symlink, at any place in a path.
//
// It is empty but on Linux, for amd64 and arm64.
package nofollow
