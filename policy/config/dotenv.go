package config

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/sbx/sbx/policy/environ"
)

// This is the syntax of joho/godotenv, against which it is tested. The library
// itself compiles regular expressions at every start of a program that links it,
// quotes values in its errors, and expands without bound.

// variable is one assignment of an env file.
type variable struct {
	name, value string
	// secret is set on what looks like a credential, or was made from one. derived is set in the second case.
	secret, derived bool
	// missing is the fault of a reference to a variable that the file has not set.
	missing error
}

// maxEnvBytes bounds a file's values after expansion. Linux takes no longer variable.
const maxEnvBytes = 128 << 10

const (
	blanks   = " \t\u00a0"
	capitals = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
	letters  = capitals + "abcdefghijklmnopqrstuvwxyz."
)

// dotenv reads an env file. No error of it quotes the file, which holds secrets.
type dotenv struct {
	rest  string
	known map[string]variable
	size  int
}

func parseEnv(name, text string) (variables []variable, _ error) {
	d := dotenv{rest: text, known: map[string]variable{}}
	for at := (place{name, 1}); d.rest != ""; {
		before := d.rest
		if !d.endLine() {
			v, err := d.assignment()
			if err != nil {
				return nil, at.errorf("%w", err)
			}
			if v.missing != nil {
				v.missing = at.errorf("%w", v.missing)
			}
			if d.known[v.name], variables = v, append(variables, v); len(variables) > maxEntries {
				return nil, at.errorf("the file has over %d variables: shorten it", maxEntries)
			}
		}
		at.line += strings.Count(before[:len(before)-len(d.rest)], "\n")
	}
	return variables, nil
}

// span splits text after the leading characters that are in set.
func span(text, set string) (head, rest string) {
	rest = strings.TrimLeft(text, set)
	return text[:len(text)-len(rest)], rest
}

func (d *dotenv) take(set string) (head string) {
	head, d.rest = span(d.rest, set)
	return head
}

// endLine passes the rest of a line if that is blank or a comment.
func (d *dotenv) endLine() bool {
	if d.take(blanks); d.rest != "" && d.rest[0] != '\n' && d.rest[0] != '#' {
		return false
	}
	_, d.rest, _ = strings.Cut(d.rest, "\n")
	return true
}

func (d *dotenv) assignment() (v variable, err error) {
	if v.name = d.take(letters); d.take(blanks) != "" && v.name == "export" {
		v.name = d.take(letters)
		d.take(blanks)
	}
	hasSeparator := strings.HasPrefix(d.rest, "=") || strings.HasPrefix(d.rest, ":")
	if v.name == "" || !hasSeparator {
		return v, errors.New("this is no assignment: write NAME=VALUE, with only letters, digits, _ and . in the name")
	}
	d.rest = d.rest[1:]
	raw, quote, err := d.rawValue()
	if err != nil {
		return v, err
	}
	if v.value = raw; quote != '\'' {
		err = d.expand(&v, raw, quote == '"')
	}
	if d.size += len(v.value); d.size > maxEnvBytes {
		return v, errors.New("the values come to over 128 KB: pass large data in a file")
	}
	v.secret = v.derived || environ.Redact(v.name, v.value) != v.value
	return v, err
}

// rawValue reads to the end of a value's last line. The quote is 0 if there is none.
func (d *dotenv) rawValue() (raw string, quote byte, _ error) {
	text := strings.TrimLeft(d.rest, blanks)
	if text == "" || text[0] != '"' && text[0] != '\'' {
		raw, d.rest, _ = strings.Cut(d.rest, "\n")
		raw, _, _ = strings.Cut(raw, " #")
		raw, _, _ = strings.Cut(raw, "\t#")
		return strings.Trim(raw, blanks), 0, nil
	}
	for i := 1; i < len(text); i++ {
		if text[i] == '\\' && text[0] == '"' {
			i++
		} else if text[i] == text[0] {
			if d.rest = text[i+1:]; d.endLine() {
				return text[1:i], text[0], nil
			}
			break
		}
	}
	return "", 0, errors.New("the value's quotes do not close at the end of a line: correct them")
}

// expand replaces escapes, and references to the file's earlier variables.
func (d *dotenv) expand(v *variable, raw string, quoted bool) error {
	var out strings.Builder
	for raw != "" && out.Len() <= maxEnvBytes {
		name, rest, braced := "", raw[1:], strings.HasPrefix(raw, "${")
		switch {
		case braced:
			var closed bool
			name, rest = span(raw[2:], letters)
			if rest, closed = strings.CutPrefix(rest, "}"); !closed || name == "" {
				return errors.New("only ${NAME} can be expanded: write that, or put the value in single quotes")
			}
		case raw[0] == '$':
			name, rest = span(rest, capitals)
		case raw[0] == '\\' && rest != "":
			if i := strings.IndexByte(`$"\nr`, rest[0]); i == 0 || i > 0 && quoted {
				raw, rest = "$\"\\\n\r"[i:], rest[1:]
			}
		}
		if name == "" {
			out.WriteByte(raw[0])
		}
		earlier, found := d.known[name]
		if name != "" && !found {
			earlier.missing = missingReference(v.name, name, braced)
		}
		out.WriteString(earlier.value)
		raw, v.derived, v.missing = rest, v.derived || earlier.secret, cmp.Or(v.missing, earlier.missing)
	}
	v.value = out.String()
	return nil
}

func missingReference(name, missing string, braced bool) error {
	// What follows a bare $ in a credential or a login is likely a part of the password.
	if !braced && (environ.IsCredentialName(name) || !environ.IsKnown(missing)) {
		missing = "a $NAME"
	}
	return fmt.Errorf("%s refers to %s, which no earlier line sets: write the value out, or put it in single quotes", name, missing)
}
