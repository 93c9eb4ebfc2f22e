// Package errtext reads the error messages of programs.
//
// The kernel denies a read without telling sbx, and to trap every open would slow
// every command. But a program that cannot do without a file says so on standard
// error, where little else is written. What is found here is a guess, good for
// hints alone.
package errtext

import (
	"iter"
	"slices"
	"strings"
)

// refusals are how programs say that they were refused, in lower case.
var refusals = []string{
	"permission denied", "eacces", "accessdenied", "is denied", "not permitted", "eperm", "bad system call",
	"cannot open", "can't open", "could not", "couldn't", "unable to", "failed to open", "failed to read", "failed to load", "not readable",
	// strerror(3) gives EACCES in the user's language.
	"keine berechtigung", "permission non accord", "permiso denegado", "permissão negada", "permesso negato", "в доступе", "权限不够", "許可がありません",
}

// IsRefusal reports whether text says that something was refused.
func IsRefusal(text string) bool {
	lower := strings.ToLower(text)
	return slices.ContainsFunc(refusals, func(words string) bool { return strings.Contains(lower, words) })
}

// Paths yields each part of a message that could be a path: its words, and what
// lies between quotes or colons, which may have spaces.
func Paths(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, separators := range []string{" \t\n\r\x1b'\"`‘’“”«»()[]<>,:;=", "\n'\"`‘’“”:("} {
			for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
				if part = strings.TrimRight(strings.TrimSpace(part), "."); part != "" && !yield(part) {
					return
				}
			}
		}
	}
}
