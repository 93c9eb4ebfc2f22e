// Package patch prints changes of files in git's format. For a pipe it is exact,
// so that git apply takes it. For a terminal it has colours, and nothing that a
// file holds can reach the terminal as a control sequence.
//
// It is empty but on Linux, for amd64 and arm64.
package patch
