//go:build linux && (amd64 || arm64)

package seccomp

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

// Rule is a row of the table, for people to read.
type Rule struct {
	// Calls are those of every architecture.
	Calls []string
	// When are the conditions on the arguments, all of which must hold.
	When []string
	// Action is "allow", ToBroker, "return 0" or the name of an errno.
	Action string
	Why    string
}

// ToBroker is the Action of a rule that sends a call to the listener.
const ToBroker = "broker"

// Rules returns the rules that Filter compiles. The first that matches a call decides.
func (o Options) Rules() []Rule {
	var all []Rule
	for _, r := range o.rules() {
		described := Rule{Calls: strings.Fields(r.calls), Action: r.do.describe(), Why: r.why}
		for _, t := range r.when {
			described.When = append(described.When, t.describe())
		}
		all = append(all, described)
	}
	return all
}

func (a action) describe() string {
	switch a {
	case allow:
		return "allow"
	case notify:
		return ToBroker
	case succeed:
		return "return 0"
	}
	return unix.ErrnoName(unix.Errno(a & unix.SECCOMP_RET_DATA))
}

func (t test) describe() string {
	subject := fmt.Sprintf("arg%d", t.arg)
	if t.high {
		subject += ">>32"
	}
	if t.mask != 0 {
		subject += fmt.Sprintf(" & %#x", t.mask)
	}
	values := make([]string, len(t.values))
	for i, value := range t.values {
		values[i] = fmt.Sprintf("%#x", value)
	}
	if t.atMost {
		return subject + " is at most sbx's process id"
	}
	if t.not {
		return subject + " is not " + strings.Join(values, " nor ")
	}
	return subject + " is " + strings.Join(values, " or ")
}
