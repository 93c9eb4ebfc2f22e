// Package journal records what a run is about to change in its workspace, so
// that the change can be shown and undone. It makes no compatibility promise as
// a Go package; the format on disk is promised (format.go).
//
// The broker calls a [Recorder] before each change. The recorder keeps a path's
// earlier state once, at its first change: a removed file by a hard link, an
// overwritten one by a copy, and nothing for what the run made itself. When the
// run ends, it notes how each of those paths was left. The cost follows the
// size of the change, never that of the tree.
//
// It is a guard, not a guarantee: a command that races the broker can make a
// change that is not recorded. Nor does it see writes through a descriptor that
// the command inherited. Records survive a killed process, not a power failure.
//
// # Origins
//
// A rename is recorded as an exchange of two places, after the state of the
// target has been kept. So every path at the end of a run stands for exactly one
// path at its start, its origin, whether or not a file lies at either. All that
// is known about a file is filed under its origin.
//
// # Files
//
//	summary.go    what a result says about a run; the only part on every system
//	config.go     the settings of a run under a policy
//	format.go     the log's records, and their encoding
//	state.go      what is noted about a file
//	tracker.go    origins, and which of them have been recorded
//	recorder.go   the calls that come before each change
//	writer.go     a run's directory: the log and the kept files
//	survey.go     the end of a run: how each path was left
//	delta.go      from origins to created, modified, deleted and renamed
//	replay.go     reading a log, and completing that of a killed run
//	span.go       reading the net effect of one run or several
//	store.go      a workspace's runs
//	bounds.go     eviction by size and age
package journal
