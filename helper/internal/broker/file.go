//go:build linux && (amd64 || arm64)

package broker

import (
	"github.com/sbx/sbx/helper/internal/caller"
	"github.com/sbx/sbx/helper/journal"
	"github.com/sbx/sbx/landlock"
	"github.com/sbx/sbx/policy"
)

// fileHandler carries out the calls that open or change files.
//
// Each change is made in one place. There the paths are known, the policy has agreed,
// and nothing has happened yet:
//
//	a new file, directory, node,   createEntryLocked    file_entries.go
//	  link, symlink or socket
//	mkdir from a pre-granted one   mkdirFromPregranted  fastpath_pregranted.go
//	unlink, rmdir                  unlink               file_entries.go
//	rename, git's index too        rename               file_rename.go
//	open of an existing file,      opening.perform      file_open.go
//	  for writing or O_TRUNC too
//	O_TMPFILE                      opening.directory    file_open.go
//	truncate                       truncate             file_truncate.go
//	mode, owner, times, xattrs     alter                file_metadata.go
//
// The exceptions are open, mkdir, unlink and rmdir where the floor allows them: the
// kernel makes those changes. They leave by errContinue, from placeUnlessFloor,
// opening.create and opening.mayOpen. The journal hears of those too: see file_journal.go.
type fileHandler struct {
	caller *caller.Thread
	judge  *judge
	actor  *actor
	paths  *resolver
	reply  *replier
	pathMu *pathLock

	floor     *landlock.Plan
	grants    *grants
	terminals *terminals
	hardLinks *hardLinks

	// mustPerform is set during an open whose mode or flags the floor could not judge.
	mustPerform bool
	// notes are the call's denials that do not fail it.
	notes   []policy.Request
	journal *journal.Recorder
	// removalWasRecorded is set if the journal wanted the last removal.
	removalWasRecorded bool
	// began is the fileClock from before the command started.
	began int64
}
