package policy

import (
	"path"
	"strings"
	"unicode/utf8"
)

// IsEnvGlob reports whether a name in Policy.Env stands for several.
func IsEnvGlob(name string) bool { return strings.ContainsAny(name, "*?[") }

func (p Policy) validateEnv() error {
	for _, entry := range p.Env {
		name, _, hasValue := strings.Cut(entry, "=")
		if name == "" || !utf8.ValidString(name) || strings.ContainsRune(entry, 0) {
			return Invalid("variable name %q is not valid: use --env NAME or --env NAME=VALUE", name)
		}
		if !IsEnvGlob(name) {
			continue
		}
		if _, err := path.Match(name, ""); err != nil || hasValue || strings.ContainsAny(name, "{, ") {
			return Invalid("%q is no glob of variables: give one at a time and no value, such as --env 'PG*'", name)
		}
	}
	return nil
}
