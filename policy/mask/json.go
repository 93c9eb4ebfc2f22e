package mask

import (
	"encoding/json/jsontext"
	"io"
	"strconv"
	"strings"

	"github.com/sbx/sbx/policy/environ"
)

// copyJSON keeps the structure of a JSON text. One that is malformed becomes an empty object.
func copyJSON(text string) string {
	var out strings.Builder
	lenient := jsontext.AllowDuplicateNames(true)
	in, copied := jsontext.NewDecoder(strings.NewReader(text), lenient), jsontext.NewEncoder(&out, lenient, jsontext.Multiline(true))
	// names has, for each open object or array, the name under which its values are judged.
	names := []string{"value"}
	for {
		kind, length := in.StackIndex(in.StackDepth())
		token, err := in.ReadToken()
		if err == io.EOF {
			return out.String()
		} else if err != nil {
			return "{}\n"
		}
		name := &names[len(names)-1]
		switch isName := kind == '{' && length%2 == 0; {
		case token.Kind() == '{', token.Kind() == '[':
			names = append(names, *name)
		case token.Kind() == '}', token.Kind() == ']':
			names = names[:len(names)-1]
		case isName:
			// All that lies under a credential's name is a secret.
			if *name = token.String(); environ.IsCredentialName(names[len(names)-2]) {
				*name = names[len(names)-2]
			}
			if isSecretName(token.String()) {
				token, *name = jsontext.String(environ.Placeholder(strconv.FormatInt(length/2, 10))), "secret"
			}
		case token.Kind() == '"':
			token = jsontext.String(redact(*name, token.String()))
		case token.Kind() == '0' && redact(*name, token.String()) != token.String():
			token = jsontext.Int(0)
		}
		if copied.WriteToken(token) != nil {
			return "{}\n"
		}
	}
}

// isSecretName reports a name that is itself a secret, as in a table of tokens and their users.
func isSecretName(name string) bool {
	isWords := !strings.ContainsAny(name, "0123456789") && len(name) < 20
	return !isWords && environ.Redact("name", name) != name
}
