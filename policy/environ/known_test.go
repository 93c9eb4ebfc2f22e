package environ

import (
	"strings"
	"testing"
)

func TestEveryListedNameIsKnownAndNoPartOfOne(t *testing.T) {
	for _, group := range knownNames {
		for name := range strings.FieldsSeq(group.names) {
			if name = strings.Replace(name, "*", "X", 1); !knownNames.has(name) {
				t.Errorf("%s is not known", name)
			}
		}
	}
	for _, name := range []string{"", "P", "PAT", "ATH", "PATHS", "PATH HOME", "FLAGS", "LC", "*"} {
		if knownNames.has(name) {
			t.Errorf("%q is known", name)
		}
	}
}
