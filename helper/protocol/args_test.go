package protocol

import (
	"slices"
	"strings"
	"testing"
)

// FuzzParseArgs holds that whatever is accepted has a valid policy, and as its
// command exactly what follows a "--".
func FuzzParseArgs(f *testing.F) {
	const start = "--sandbox-policy-cwd\n/w\n--sandbox-policy\n{\"type\":\"read_only\"}\n"
	for _, seed := range []string{"", "--\na", start, start + "--", start + "--\n--\na", "sandbox-exec\n" + start + "--outcome-fd\n3\n--\na", start + "--resource-limits\n--\n--\na"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, lines string) {
		args := strings.Split(lines, "\n")
		j, err := Parse(args)
		if err != nil {
			return
		}
		end := len(args) - len(j.Argv)
		if len(j.Argv) == 0 || args[end-1] != "--" || !slices.Equal(args[end:], j.Argv) || j.Policy.Mode == "" || j.Policy.Validate() != nil {
			t.Fatalf("accepted as %+v", j)
		}
	})
}
