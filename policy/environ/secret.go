package environ

import (
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
)

// Parts of a name that mark a credential: anywhere in it, or as a whole word.
var (
	secretParts = []string{"TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "APIKEY"}
	secretWords = []string{"KEY", "AUTH", "PASS", "OTP", "COOKIE"}
	// secretTexts mark one in a value, such as -Dhttp.proxyPassword=x.
	secretTexts = []string{"PASSWORD=", "TOKEN=", "SECRET=", "AUTHORIZATION:", "TOKEN:"}
)

func looksSecret(name, value string) bool {
	name, value = strings.ToUpper(name), strings.ToUpper(value)
	if slices.ContainsFunc(secretTexts, func(text string) bool { return strings.Contains(value, text) }) || HasLogin(value) {
		return true
	}
	if strings.HasPrefix(name, gitConfigPrefix) {
		// The KEY in GIT_CONFIG_KEY_0 is no secret; a header that it names is.
		return strings.HasSuffix(value, ".EXTRAHEADER")
	}
	hasSecretPart := slices.ContainsFunc(secretParts, func(part string) bool { return strings.Contains(name, part) })
	isProxyLogin := strings.HasSuffix(name, "_PROXY") && strings.Contains(value, "@") // proxies may be written without a scheme
	return hasSecretPart || hasSecretWord(name) || isProxyLogin
}

func hasSecretWord(name string) bool {
	for word := range strings.SplitSeq(name, "_") {
		if slices.Contains(secretWords, word) {
			return true
		}
	}
	return false
}

// HasLogin finds a URL with a password, or a web URL with a token for a user name.
func HasLogin(text string) bool {
	upper := strings.ToUpper(text)
	for {
		before, after, found := strings.Cut(upper, "://")
		if !found {
			return false
		}
		authority := after[:strings.IndexAny(after+"/", "/ ")]
		login, _, hasLogin := strings.CutLast(authority, "@")
		if isUserName := strings.HasSuffix(before, "SSH") && !strings.Contains(login, ":"); hasLogin && !isUserName {
			return true
		}
		upper = after
	}
}

// shortestGuess is the least length at which a value is taken for a secret on
// its name alone. Below it lie the "1" and "false" of switches.
const shortestGuess = 6

// IsCredentialName reports whether a variable's name marks it as a credential.
func IsCredentialName(name string) bool { return looksSecret(name, "") }

// HoldsSecret reports a variable whose value is likely a secret.
func HoldsSecret(name, value string) bool {
	return len(value) >= shortestGuess && looksSecret(name, value)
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
