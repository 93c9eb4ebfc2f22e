package environ

import (
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
)

// Placeholder is what stands in the place of a variable's value, or of its secret part.
func Placeholder(name string) string { return "sbx-withheld-" + name }

// Redact returns value with Placeholder(name) in place of its secrets: of the
// secret parts in a URL or a toolchain's flags, and otherwise of the whole. A
// plain value comes back as it is.
func Redact(name, value string) string {
	if isCredential(name, value) && !among(neverSecret, name) {
		return Placeholder(name)
	}
	return redactByLook(name, value, knownNames.has(name))
}

func redactByLook(name, value string, known bool) string {
	isOnePath := isFilePath(value) && !strings.ContainsAny(value, "= @?")
	if isOnePath || value == Placeholder(name) || among(neverSecret, name) {
		return value
	}
	s := scan(name, value, known)
	isURL := len(s.urls) > 0 && !strings.ContainsAny(value[:s.urls[0].from], " \t\n={")
	if known || isURL || slices.Contains(proxyNames, name) {
		return s.replaced()
	}
	// Where the format is not known, neither is the end of the secret.
	if len(s.found) > 0 || isPassword(value) {
		return Placeholder(name)
	}
	return value
}

// HasLogin finds a URL with a password, or a web URL with a token for a user name.
func HasLogin(text string) bool {
	s := scanner{text: text}
	s.findURLs()
	return slices.ContainsFunc(s.found, func(part span) bool {
		rest := text[part.to:]
		inLogin := strings.HasPrefix(rest, "@") || strings.HasPrefix(rest, ":")
		return inLogin && !strings.HasPrefix(text[part.from:], Placeholder(""))
	})
}

// shortestGuess is the least length at which a value is taken for a secret on
// its name alone. Below it lie the "1" and "false" of switches.
const shortestGuess = 6

// HoldsSecret reports a variable whose value is likely a secret.
func HoldsSecret(name, value string) bool {
	return len(value) >= shortestGuess && Redact(name, value) != value
}

// isSecret reports a variable whose value must stay out of the audit log.
func isSecret(p policy.Policy, name, value string) bool {
	return value != "" && p.Binds(name) || HoldsSecret(name, value)
}

// Secrets returns the values in env that must stay out of the audit log.
func Secrets(p policy.Policy, env []string) (values []string) {
	for _, entry := range env {
		if name, value, _ := strings.Cut(entry, "="); isSecret(p, name, value) && !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return values
}

// redactPrefix takes a withheld secret to the helper, which has to know it to
// keep it out of the audit log. No variable so named goes on to the command.
const redactPrefix = "SBX_SECRET_"

// ForAudit returns what the helper needs beside ForHelper: those secrets of env
// that the command line quotes, renamed. It holds nothing that argv does not.
func ForAudit(p policy.Policy, env, argv []string) (carried []string) {
	if p.Audit == "" || !p.Confines() {
		return nil
	}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		if isSecret(p, name, value) && slices.ContainsFunc(argv, func(word string) bool { return strings.Contains(word, value) }) {
			carried = append(carried, redactPrefix+entry)
		}
	}
	return carried
}
