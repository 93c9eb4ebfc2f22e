package sbxtest

import (
	"os"
	"testing"
)

// User is an identity that commands run under.
type User struct {
	// Name is "root" or "user", and names the subtest.
	Name     string
	UID, GID int
}

const nobody = 65534

// Nested reports whether the tests themselves run under sbx.
func Nested() bool { return os.Getenv("SBX_SANDBOX") != "" }

// Users returns the current user and, if that is root, an ordinary one too.
func Users() []User {
	if os.Getuid() != 0 {
		return []User{{"user", os.Getuid(), os.Getgid()}}
	}
	if Nested() { // root cannot change its identity there
		return []User{{"root", 0, os.Getgid()}}
	}
	return []User{{"root", 0, os.Getgid()}, {"user", nobody, nobody}}
}

// EachUser runs body as a subtest for each of Users. The body itself keeps the
// test's identity; the commands of a fixture made for the user take the user's.
func EachUser(t *testing.T, body func(t *testing.T, user User)) {
	t.Helper()
	for _, user := range Users() {
		t.Run(user.Name, func(t *testing.T) { body(t, user) })
	}
}
