package journal

import (
	"fmt"
	"math/rand/v2"
)

// NewID returns an id for a run. It is no secret.
func NewID() string { return fmt.Sprintf("%016x", rand.Uint64()) }

// ShortID is the part of a run's id that is shown.
func ShortID(id string) string { return id[:min(len(id), 8)] }

// Kind is what became of a path.
type Kind string

// A change of content, mode, owner, time or type counts as Modified. A file that
// was both renamed and modified counts as Renamed.
const (
	Created  Kind = "created"
	Modified Kind = "modified"
	Deleted  Kind = "deleted"
	Renamed  Kind = "renamed"
)

// Change is one line of a Summary. Its paths are relative to the workspace if
// they lie in it, and otherwise absolute.
type Change struct {
	Path string `json:"path"`
	Kind Kind   `json:"change"`
	// From is where a renamed file was.
	From string `json:"from,omitempty"`
}

// Loss is a path whose earlier state undo cannot bring back.
type Loss struct {
	Path string `json:"path"`
	Why  string `json:"reason"`
}

// Counts has the number of paths of each Kind, those inside new and deleted directories included.
type Counts struct {
	Created  int `json:"created"`
	Modified int `json:"modified"`
	Deleted  int `json:"deleted"`
	Renamed  int `json:"renamed"`
}

// Add counts one path.
func (c *Counts) Add(kind Kind) {
	switch kind {
	case Created:
		c.Created++
	case Modified:
		c.Modified++
	case Deleted:
		c.Deleted++
	case Renamed:
		c.Renamed++
	}
}

// MaxListed bounds each list in a Summary.
const MaxListed = 100

// Summary is what a run changed.
type Summary struct {
	// Changes is sorted by path. A new or deleted directory stands for all in it.
	Changes []Change
	// Unlisted counts the changes that there was no room for.
	Unlisted int
	Counts   Counts
	// NotKept lists the first of the Lost paths.
	NotKept []Loss
	Lost    int
	// Err is set if the journal could not be written, from some change on.
	Err error
}
