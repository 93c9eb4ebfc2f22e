package journal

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
	Path string
	Kind Kind
	// From is where a renamed file was.
	From string
}

// Loss is a path whose earlier state undo cannot bring back.
type Loss struct{ Path, Why string }

// Counts has the number of paths of each Kind, those inside new and deleted directories included.
type Counts struct{ Created, Modified, Deleted, Renamed int }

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

// maxListed bounds each list in a Summary.
const maxListed = 100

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

func (s *Summary) list(c Change) {
	if len(s.Changes) < maxListed {
		s.Changes = append(s.Changes, c)
	} else {
		s.Unlisted++
	}
}

func (s *Summary) lose(l Loss) {
	if s.Lost++; len(s.NotKept) < maxListed {
		s.NotKept = append(s.NotKept, l)
	}
}
