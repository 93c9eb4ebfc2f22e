package mask

import (
	"slices"
	"strings"

	"github.com/sbx/sbx/policy/environ"
)

const gitPlaceholder = "sbx-withheld"

// secretKeys are the endings of the keys of git's config that hold a secret.
var secretKeys = []struct{ ending, who string }{
	{"extraheader", "http.extraHeader, where CI checkouts put their token"},
	{"token", "github.token and gitlab.token, which tools beside git read"},
	{"password", "p4 and other bridges"},
	{"pass", "sendemail.smtpPass and imap.pass"},
	{"secret", "OAuth credential helpers"},
	{"apikey", "issue trackers' tools"},
}

// GitConfig returns a config file of git's without its tokens. If it holds
// none, that is the text itself. Comments count too: old URLs end up there.
func GitConfig(text string) string {
	var out strings.Builder
	// continued is set while a withheld value runs on to further lines.
	continued := false
	for line := range strings.Lines(text) {
		content := strings.TrimRight(line, "\r\n")
		runsOn := strings.HasSuffix(content, `\`)
		if continued {
			continued = runsOn
		} else if at := secretValueAt(content); at >= 0 {
			continued = runsOn
			out.WriteString(withoutLogins(content[:at]) + " " + placeholderFor(content[:at]) + line[len(content):])
		} else {
			out.WriteString(withoutLogins(line))
		}
	}
	return out.String()
}

// secretValueAt returns where the value starts in a line that sets a secret, or -1.
func secretValueAt(line string) int {
	start := 0
	// A setting may follow its section's header, whose URL can hold a = too.
	if strings.HasPrefix(strings.TrimSpace(line), "[") {
		start = strings.IndexByte(line, ']') + 1
	}
	key, value, isSetting := strings.Cut(line[start:], "=")
	if !isSetting {
		return -1
	}
	at := start + len(key) + 1
	key, value = strings.ToLower(strings.TrimSpace(key)), strings.ToLower(strings.TrimSpace(value))
	hasSecretKey := slices.ContainsFunc(secretKeys, func(k struct{ ending, who string }) bool { return strings.HasSuffix(key, k.ending) })
	// core.askPass names a program, and an empty or boolean value is no secret.
	harmless := strings.HasSuffix(key, "askpass") || slices.Contains([]string{"", "true", "false"}, value)
	// A helper can be shell text that prints the password, or a variable's.
	_, printed, printsPassword := strings.Cut(value, "password=")
	isInlineHelper := strings.HasSuffix(key, "helper") && printsPassword && !strings.HasPrefix(strings.TrimLeft(printed, `\"'`), "$")
	if hasSecretKey && !harmless || isInlineHelper {
		return at
	}
	return -1
}

// placeholderFor returns a value that git can use under the key at the end of setting.
func placeholderFor(setting string) string {
	switch setting = strings.ToLower(strings.TrimRight(setting, " \t=")); {
	case strings.HasSuffix(setting, "extraheader"):
		return "X-Sbx: " + gitPlaceholder
	case strings.HasSuffix(setting, "helper"):
		return "" // which empties the list of helpers
	}
	return gitPlaceholder
}

// withoutLogins replaces the login of each URL, unless it is only a user's name.
func withoutLogins(line string) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(line, "://")
		if out.WriteString(before); !found {
			return out.String()
		}
		out.WriteString("://")
		authority := after[:strings.IndexAny(after+"/", "/ \t\"\n")]
		if login, _, hasLogin := strings.CutLast(authority, "@"); hasLogin && isSecretLogin(login) {
			out.WriteString(gitPlaceholder)
			after = after[len(login):]
		}
		line = after
	}
}

// isSecretLogin reports a login with a password, or a token in place of a user's name.
func isSecretLogin(login string) bool {
	return strings.Contains(login, ":") || environ.Redact("name", strings.ReplaceAll(login, "%40", ".")) == environ.Placeholder("name")
}
