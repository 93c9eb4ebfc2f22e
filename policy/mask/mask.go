// Package mask makes the copy that a command reads in place of a masked file:
// the same settings, with placeholders for the secret values.
//
// It errs towards withholding. A copy is built from what was understood, so
// comments and unknown lines are left out. Git's config is the exception, since
// git has to find every other setting as it is. The package has no compatibility promise.
package mask

import (
	"path"
	"strings"

	"github.com/sbx/sbx/policy/environ"
)

// MaxSize is how much of a file is looked at, in bytes. Nothing of a larger one is kept.
const MaxSize = 1 << 20

// nothing is all of a file whose format is not known. YAML, TOML, INI files and
// shells read it as empty.
const nothing = "# sbx-withheld\n"

// formats are the files whose settings are kept, by a pattern for the lower-case name. The first that matches counts.
var formats = []struct {
	pattern string
	copy    func(text string) string
	who     string
}{
	{"*.json", copyJSON, "service accounts, appsettings.json, .env.json"},
	{".env*", copyEnv, "dotenv, Vite, Next.js, direnv"},
	{"*.env", copyEnv, "Docker Compose's env_file"},
	{".dev.vars*", copyEnv, "Wrangler"},
	{"*.properties", copyEnv, "Java, Gradle and Spring"},
}

// Copy returns what a command reads in place of the file at name, which holds text.
func Copy(name, text string) string {
	name = strings.ToLower(path.Base(name))
	for _, format := range formats {
		if matches, _ := path.Match(format.pattern, name); matches && len(text) <= MaxSize { // the patterns are well formed
			return format.copy(strings.TrimPrefix(text, "\ufeff"))
		}
	}
	return nothing
}

// redact returns value without its secrets. The user has called the file secret,
// so where the environment would pass any sentence, here it has to be one word.
func redact(name, value string) string {
	if strings.ContainsAny(value, " \t\r\n") {
		return environ.Placeholder(name)
	}
	return environ.Redact(name, value)
}
