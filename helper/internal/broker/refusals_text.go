//go:build linux && (amd64 || arm64)

package broker

import (
	"slices"
	"strings"
)

// The kernel denies a read without telling sbx, and to trap every open would slow
// every command. But a program that cannot do without a file says so on standard
// error, where little else is written. Package explain finds the paths in such a message.

// refusalWords are how programs say that they were refused, in lower case.
var refusalWords = []string{
	"permission denied", "eacces", "accessdenied", "is denied", "not permitted", "eperm", "bad system call",
	"cannot open", "can't open", "could not", "couldn't", "unable to", "failed to open", "failed to read", "failed to load", "not readable",
	// strerror(3) gives EACCES in the user's language.
	"keine berechtigung", "permission non accord", "permiso denegado", "permissão negada", "permesso negato", "в доступе", "权限不够", "許可がありません",
}

// tellsOfRefusal reports whether text says that something was refused.
func tellsOfRefusal(text string) bool {
	lower := strings.ToLower(text)
	return slices.ContainsFunc(refusalWords, func(words string) bool { return strings.Contains(lower, words) })
}
