// Package history prints for sbx history, sbx diff and sbx undo. On a terminal
// there are colours and a pager, as with git.
//
// It is empty but on Linux, for amd64 and arm64.
package history
