// Package lineage follows a command's descendants through listings of all
// processes, for systems on which an orphan forgets where it came from.
//
// It misses a process that both loses its parent and is in no group of the
// command's by the time of the next listing. It never claims a stranger.
package lineage

// Process is one row of a listing.
type Process struct {
	ID, Parent, Group int
	// Born tells it from a later process with the same id.
	Born int64
}

// Family is the processes that are known to descend from a command.
type Family struct {
	born map[int]int64
	// group, unless zero, was made for the command. Its leader is no member.
	group int
}

// New starts with the command, and the group that was made for it, or zero.
func New(command Process, group int) *Family {
	return &Family{map[int]int64{command.ID: command.Born}, group}
}

// Update reads a listing, and returns the ids of the members in it.
func (f *Family) Update(listing []Process) []int {
	born := map[int]int64{}
	var members []int
	for grown := true; grown; {
		grown = false
		for _, p := range listing {
			if p.ID <= 1 {
				continue // the kernel and launchd, from which everything descends
			}
			_, seen := born[p.ID]
			_, child := born[p.Parent]
			_, led := born[p.Group]
			when, known := f.born[p.ID]
			member := known && when == p.Born
			inOwnGroup := f.group != 0 && p.Group == f.group && p.ID != f.group
			if belongs := member || child || led || inOwnGroup; belongs && !seen {
				born[p.ID], members, grown = p.Born, append(members, p.ID), true
			}
		}
	}
	f.born = born
	return members
}
