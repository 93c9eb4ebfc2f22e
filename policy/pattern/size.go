package pattern

import "fmt"

const (
	// maxGlob is PATH_MAX.
	maxGlob = 4096
	// maxAlternatives bounds what a glob's braces stand for. A match tries each
	// alternative in turn, and their number doubles with every {a,b}.
	maxAlternatives = 1024
	maxGroups       = 64
)

// CheckSize refuses a glob that would take too long to match.
func CheckSize(glob string) error {
	if len(glob) > maxGlob {
		return fmt.Errorf("glob %.40q is over %d bytes: shorten it", glob, maxGlob)
	}
	if groups, alternatives := countBraces(glob); groups > maxGroups || alternatives > maxAlternatives {
		return fmt.Errorf("glob %.40q has over %d pairs of braces or %d alternatives: use wildcards in their place", glob, maxGroups, maxAlternatives)
	}
	return nil
}

// countBraces stops counting alternatives once there are too many.
func countBraces(glob string) (groups, alternatives int) {
	// A group has the sum of its branches, and a branch the product of its groups.
	type group struct{ earlier, branch int }
	open, inClass := []group{{0, 1}}, false
	for i := 0; i < len(glob); i++ {
		top := &open[len(open)-1]
		switch c := glob[i]; {
		case c == '\\':
			i++
		case inClass, c == '[':
			inClass = c != ']'
		case c == '{':
			open, groups = append(open, group{0, 1}), groups+1
		case c == ',' && len(open) > 1:
			*top = group{top.earlier + top.branch, 1}
		case c == '}' && len(open) > 1:
			open = open[:len(open)-1]
			outer := &open[len(open)-1]
			if outer.branch *= top.earlier + top.branch; outer.branch > maxAlternatives {
				return groups, outer.branch
			}
		}
	}
	return groups, open[0].branch
}
