// Package undo lists, compares and takes back what package journal has
// recorded. It makes no compatibility promise.
//
// An undo is a run of its own: it records each change before making it, and
// makes none that it cannot record. So whatever it replaces can be had back,
// and one that is interrupted can be finished. It follows no symlink, and apart
// from temporary names it changes only paths that the runs changed.
//
// It works only on Linux, for amd64 and arm64.
package undo
