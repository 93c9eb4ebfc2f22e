// Package hostenv reads an environment: its variables, the home directories
// that it names, and where it puts sbx's own files.
//
// It has no compatibility promise.
package hostenv

import (
	"runtime"
	"slices"
	"strings"
)

// Env is a list of NAME=VALUE in which the last of a name counts.
type Env []string

// Lookup returns the value of name, and whether it is set.
func (e Env) Lookup(name string) (value string, ok bool) {
	for _, entry := range slices.Backward(e) {
		if len(entry) <= len(name) || entry[len(name)] != '=' {
			continue
		}
		// Windows spells PATH as Path.
		if key := entry[:len(name)]; key == name || runtime.GOOS == "windows" && strings.EqualFold(key, name) {
			return entry[len(name)+1:], true
		}
	}
	return "", false
}

// Get returns the value of name, or "".
func (e Env) Get(name string) string {
	value, _ := e.Lookup(name)
	return value
}

// With returns a copy of e with these NAME=VALUE entries in place of its own.
// An entry that is only a name changes nothing.
func (e Env) With(entries ...string) Env {
	last := make(map[string]int, len(entries))
	for i, entry := range entries {
		if name, _, ok := strings.Cut(entry, "="); ok {
			last[name] = i
		}
	}
	all := make(Env, 0, len(e)+len(last))
	for _, entry := range e {
		if _, replaced := last[Name(entry)]; !replaced {
			all = append(all, entry)
		}
	}
	for i, entry := range entries {
		if at, ok := last[Name(entry)]; ok && at == i {
			all = append(all, entry)
		}
	}
	return all
}

// Name returns the name in NAME or NAME=VALUE.
func Name(entry string) string {
	name, _, _ := strings.Cut(entry, "=")
	return name
}
