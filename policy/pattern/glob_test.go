package pattern

import (
	"testing"

	"github.com/bmatcuk/doublestar/v4"
)

// FuzzClass holds that rewriting a glob changes nothing for a single name.
func FuzzClass(f *testing.F) {
	for _, glob := range []string{"[!-a]", "[.-_]", "[]-a]", "[!]-a]", "[a-]", `[\--\9]`, `\[!a]`, "[+-9-a]", "[é-ü]", "{[!a],[ -~]}"} {
		f.Add(glob)
	}
	f.Fuzz(func(t *testing.T, glob string) {
		if len(glob) > 40 || !doublestar.ValidatePattern(glob) {
			return
		}
		for _, r := range " !+-.09A[\\]^_az~éö" {
			name := string(r)
			if want, err := doublestar.Match(glob, name); err == nil && want != doublestar.MatchUnvalidated(withinNames(glob), name) {
				t.Errorf("%q and %q differ on %q", glob, withinNames(glob), name)
			}
		}
	})
}
