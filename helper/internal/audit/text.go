package audit

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sbx/sbx/policy/environ"
)

const (
	redacted = "[redacted]"
	// cutMark ends an argument that was too long to copy whole.
	cutMark = "..."
	// shortestStub is the least of a secret that is known for one before a cutMark.
	shortestStub = 4
)

// secrets are values that must not be logged.
type secrets []string

// rawText stands for text that JSON cannot hold.
type rawText struct {
	Base64 []byte `json:"base64"`
}

// clean returns a value in which all text is redacted, and fit for JSON.
func (s secrets) clean(value any) any {
	switch v := value.(type) {
	case string:
		if v = s.redact(v); !utf8.ValidString(v) {
			return rawText{[]byte(v)}
		}
		return v
	case []string:
		return cleanEach(s, v)
	case []any:
		return cleanEach(s, v)
	case map[string]any:
		object := make(map[string]any, len(v))
		for name, field := range v {
			object[name] = s.clean(field)
		}
		return object
	}
	return value
}

func cleanEach[T any](s secrets, values []T) []any {
	list := make([]any, len(values))
	for i, value := range values {
		list[i] = s.clean(value)
	}
	return list
}

// redact marks bytes before it replaces any, since secrets can overlap.
func (s secrets) redact(text string) string {
	hidden := make([]bool, len(text))
	hide := func(from, length int) {
		for i := range length {
			hidden[from+i] = true
		}
	}
	kept, cut := strings.CutSuffix(text, cutMark)
	for _, secret := range s {
		for at := 0; secret != ""; at++ {
			next := strings.Index(text[at:], secret)
			if next < 0 {
				break
			}
			at += next
			hide(at, len(secret))
		}
		for n := min(len(secret), len(kept)); cut && n >= shortestStub; n-- {
			if strings.HasSuffix(kept, secret[:n]) {
				hide(len(kept)-n, n)
				break
			}
		}
	}
	assignments(text, hide)
	urlPasswords(text, hide)
	if !slices.Contains(hidden, true) {
		return text
	}
	var out strings.Builder
	for i := range len(text) {
		if !hidden[i] {
			out.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			out.WriteString(redacted)
		}
	}
	return out.String()
}

// urlPasswords finds the password in text such as https://me:abc@a.example/.
func urlPasswords(text string, found func(from, length int)) {
	for rest, more := text, true; more; {
		_, rest, more = strings.Cut(rest, "://")
		authority := rest
		if end := strings.IndexAny(rest, "/?# \t\n\""); end >= 0 {
			authority = rest[:end]
		}
		if colon, at := strings.IndexByte(authority, ':'), strings.LastIndexByte(authority, '@'); colon >= 0 && colon < at {
			found(len(text)-len(rest)+colon+1, at-colon-1)
		}
	}
}

// assignments finds the values in text such as "env NPM_TOKEN=abc npm publish",
// which are in no environment that sbx can see.
func assignments(text string, found func(from, length int)) {
	for at := 0; ; {
		equals := strings.IndexByte(text[at:], '=')
		if equals < 0 {
			return
		}
		before := text[at : at+equals]
		name := before[len(strings.TrimRight(before, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")):]
		if at += equals + 1; name == "" || at == len(text) || !environ.IsCredentialName(name) {
			continue
		}
		ends := " \t\n;&|\"'"
		if quote := text[at : at+1]; quote == `"` || quote == "'" {
			ends, at = quote, at+1
		}
		length := strings.IndexAny(text[at:], ends)
		if length < 0 {
			length = len(text) - at
		}
		found(at, length)
		at += length
	}
}
