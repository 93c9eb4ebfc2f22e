package toolconfig

import (
	"encoding/pem"
	"slices"
	"strings"
	"unicode"

	"github.com/sbx/sbx/policy/environ"
)

// withheld stands where a secret was, unless the setting can be left out.
const withheld = "sbx-withheld"

// Parts of a name that mark a secret: anywhere in it, or as a whole word.
var (
	secretParts = []string{"token", "secret", "passw", "passphrase", "credential", "apikey", "accesskey", "privatekey", "smtppass", "authoriz"}
	secretWords = []string{"key", "auth", "oauth", "pass", "pwd", "pw", "pat", "pin", "otp", "cookie", "session", "bearer", "sig", "signature"}
)

// isSecretName reads names in any of the usual spellings: apiKey, api-key, API_KEY, api.key.
func isSecretName(name string) bool {
	lower := strings.ToLower(name)
	if slices.ContainsFunc(secretParts, func(part string) bool { return strings.Contains(lower, part) }) {
		return true
	}
	start := 0
	for i := range len(name) + 1 {
		inWord := i < len(name) && isLetter(name[i])
		startsWord := inWord && i > 0 && isUpper(name[i]) && !isUpper(name[i-1])
		if inWord && !startsWord {
			continue
		}
		if word := name[start:i]; slices.ContainsFunc(secretWords, func(w string) bool { return strings.EqualFold(w, word) }) {
			return true
		}
		if start = i; !inWord {
			start++
		}
	}
	return false
}

func isUserName(name string) bool {
	name = strings.ToLower(name)
	return strings.HasSuffix(name, "username") || strings.HasSuffix(name, "user")
}

func isUpper(c byte) bool  { return 'A' <= c && c <= 'Z' }
func isLetter(c byte) bool { return isUpper(c) || 'a' <= c && c <= 'z' }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }

func isSwitch(value string) bool {
	return slices.Contains([]string{"", "true", "false", "yes", "no", "on", "off"}, strings.ToLower(value))
}

// isPlain reports a value that is no password, whatever it is called: a small number, a path or a URL.
func isPlain(value string) bool {
	const mostDigits = 3
	isNumber := len(value) <= mostDigits && strings.Trim(value, "0123456789") == ""
	isPath := (strings.HasPrefix(value, "/") || strings.HasPrefix(value, "~/")) && strings.Count(value, "/") > 1
	return isNumber || isPath || strings.HasPrefix(value, "https://") || strings.HasPrefix(value, "http://")
}

// isCertificates reports PEM text that holds certificates alone.
func isCertificates(value string) bool {
	return strings.HasPrefix(value, "-----BEGIN CERTIFICATE-----") && strings.TrimSpace(certificates(value)) == strings.TrimSpace(value)
}

// certificates leaves out the keys that a file of certificates may also hold.
func certificates(text string) string {
	var kept []byte
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if strings.HasSuffix(block.Type, "CERTIFICATE") {
			kept = append(kept, pem.EncodeToMemory(block)...)
		}
	}
	return string(kept)
}

// looksSecret reports text that scrubbing would change.
func looksSecret(text string) bool {
	return scrub(replaceLogins(text, func(string, string) string { return "" })) != text
}

// replaceLogins calls replace for each URL in text that has a login, with the URL's
// scheme and host. If it returns "", the URL loses its @ too.
func replaceLogins(text string, replace func(server, login string) string) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "://")
		if !found {
			return out.String() + text
		}
		out.WriteString(before + "://")
		scheme := before[strings.LastIndexFunc(before, func(c rune) bool { return !unicode.IsLetter(c) })+1:]
		end := loginEnd(after)
		if text = after; end < 0 || scheme == "ssh" && !strings.Contains(after[:end], ":") {
			continue
		}
		text = after[end+1:]
		if login := replace(scheme+"://"+text[:strings.IndexAny(text+"/", "/?#,|\"' \t\n")], after[:end]); login != "" {
			out.WriteString(login + "@")
		}
	}
}

// loginEnd finds the @ in what follows a URL's scheme, or returns -1.
func loginEnd(rest string) int {
	rest = rest[:strings.IndexAny(rest+" ", " \t\n")]
	rest, _, _ = strings.Cut(rest, "://")
	authority, _, _ := strings.Cut(rest, "/")
	if at := strings.LastIndexByte(authority, '@'); at >= 0 {
		return at
	}
	// People leave the / in a password unescaped. What follows a host's colon is a port.
	_, port, _ := strings.CutLast(authority, ":")
	if strings.Contains(authority, ":") && !strings.HasSuffix(authority, "]") && strings.Trim(port, "0123456789") != "" {
		return strings.LastIndexByte(rest, '@')
	}
	return -1
}

// scrub withholds what looks random in text, and all that follows a secret's name, as
// in "-Dproxy.password=x", "--token x" and "?key=x". Quotes can hide where that value ends.
func scrub(text string) string {
	if strings.Contains(text, "PRIVATE KEY") {
		return withheld
	}
	var out strings.Builder
	for text != "" {
		end := strings.IndexFunc(text, func(c rune) bool { return !isWordPart(c) })
		if end < 0 {
			end = len(text)
		}
		word, rest := text[:end], text[end:]
		if looksRandom(word) && !strings.HasPrefix(rest, "/_packaging/") { // there it is Azure's id of a project
			word = withheld
		} else if value, ok := assigned(word, rest); ok && isSecretName(word) && !isHarmless(value) {
			return out.String() + word + rest[:len(rest)-len(value)] + withheld
		}
		next := min(1, len(rest))
		out.WriteString(word + rest[:next])
		text = rest[next:]
	}
	return out.String()
}

func isWordPart(c rune) bool {
	return c < unicode.MaxASCII && (isLetter(byte(c)) || isDigit(byte(c)) || strings.ContainsRune("_-+", c))
}

// assigned returns what word is set to in rest, with all that follows it.
func assigned(word, rest string) (value string, ok bool) {
	value = strings.TrimLeft(rest, " \t\"'")
	takesArgument := strings.HasPrefix(word, "--") || strings.EqualFold(word, "bearer")
	if value != "" && strings.IndexByte("=:>", value[0]) >= 0 {
		return strings.TrimLeft(value[1:], " \t"), true
	}
	return value, takesArgument && value != rest
}

// isHarmless reports text that starts with a switch, or with a shell's variable or command.
func isHarmless(text string) bool {
	first, _, _ := strings.Cut(strings.Trim(text, `"'`), " ")
	namesVariable := strings.HasPrefix(first, "$") && first == strings.ToUpper(first)
	return isSwitch(first) || strings.HasPrefix(first, "$(") || namesVariable
}

// looksRandom reports a word that changes between digits, small letters and capitals as names
// do not, or that would be withheld from a toolchain's flags in the environment.
func looksRandom(word string) bool {
	const shortest, manyDigits, manyOdd = 16, 5, 4
	if len(word) < shortest {
		return false
	}
	isLower := func(i int) bool { return i < len(word) && isLetter(word[i]) && !isUpper(word[i]) }
	// In CamelCase, few capitals follow another, and few small letters stand alone.
	digits, odd := 0, 0
	for i := 1; i < len(word); i++ {
		switch a, b := word[i-1], word[i]; {
		case isDigit(a) && isLetter(b), isLetter(a) && isDigit(b):
			digits++
		case isUpper(a) && isLower(i) && !isLower(i+1), isUpper(a) && isUpper(b) && i > 1 && isLower(i-2):
			odd++
		}
	}
	mixed := odd >= manyOdd || digits > 1 && digits+odd >= manyDigits
	return mixed || environ.Redact("CFLAGS", word) != word
}
