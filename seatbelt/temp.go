package seatbelt

import (
	"path"

	"github.com/sbx/sbx/policy"
)

// userTemp matches the directory of confstr(_CS_DARWIN_USER_TEMP_DIR).
const userTemp = `^/private/var/folders/[^/]+/[^/]+/T`

// systemTemp lists what Apple's tools write whatever TMPDIR says.
var systemTemp = []struct {
	dir, filter, operations, why string
	// deep is set if a rule on a path far beneath dir can bear on it.
	deep bool
}{
	{"/private/tmp", allOf(`(regex #"^/private/tmp/sh-thd-[0-9]+$")`, isFile), makeAndRemove,
		"The system's bash keeps here-documents in /tmp, whatever TMPDIR says.", false},
	{"/private/var/tmp", allOf(`(regex #"^/private/var/tmp/sh-thd-[0-9]+$")`, isFile), makeAndRemove,
		"It prefers /var/tmp.", false},
	{"/private/var/tmp", `(literal "/private/var/tmp")`, "allow file-write-data",
		"It asks access(2) first, and would fall back to the current folder.", false},
	{"/private/var/folders", allOf(`(regex #"`+userTemp+`/tmp\.[A-Za-z0-9]+(/|$)")`, fileOrFolder), makeAndRemove,
		"What mktemp makes.", true},
	{"/private/var/folders", allOf(`(regex #"`+userTemp+`/xcrun_db-[A-Za-z0-9]+$")`, isFile), makeAndRemove,
		"The draft of xcrun's cache. Not xcrun_db itself, which tells later runs what to execute.", true},
}

const makeAndRemove = "allow file-write-create file-write-data file-write-unlink"

func (w *writer) allowSystemTemp(rules ruleList) {
	for _, temp := range systemTemp {
		dir := plainRule(policy.Writable, temp.dir)
		// Leaving out the rules on deeper paths keeps this one short.
		near := rules.where(func(r *rule) bool { return temp.deep || policy.Within(dir.key, r.key) || path.Dir(r.key) == dir.key })
		w.rule(temp.why, temp.operations, w.carve(temp.filter, &dir, near, denies))
	}
}
