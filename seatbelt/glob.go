package seatbelt

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sbx/sbx/policy"
)

const (
	// maxChoices bounds what the braces of one glob multiply to.
	maxChoices = 256
	// maxGlob is the length of the longest path on macOS.
	maxGlob = 1024
	// otherChar is one character outside printable ASCII, or a few: Seatbelt
	// may count bytes.
	otherChar = "[^ -~]+"
)

// glob is a user's glob as a regular expression. None of the user's characters
// keeps a meaning in it: each is quoted, or stands for a piece written here.
type glob struct {
	pattern string
	// deep is set if a match can lie in a subdirectory.
	deep bool
}

// compileGlob matches what text matches in dir, and all beneath that. Where it
// cannot be exact it matches more if the glob denies, and less if it allows.
func compileGlob(dir, text string, deny bool) (glob, error) {
	if len(text) > maxGlob || !doublestar.ValidatePattern(text) {
		return glob{}, errors.New("it is malformed or over 1024 bytes: write it as several simple globs")
	}
	literal := quote
	if deny {
		literal = spellings
	}
	choices, err := expand(nil, "", text)
	if err != nil {
		return glob{}, err
	}
	var g glob
	var patterns []string
	for _, choice := range choices {
		names := splitNames(choice)
		if slices.ContainsFunc(names, func(name []string) bool { return len(name) == 0 }) {
			return glob{}, errors.New("one of its choices has an empty name: write it as several globs")
		}
		// A rule covers all beneath a match, so a last ** adds only the directory
		// before it, and doublestar does not always count that in.
		last, end := len(names), orBeneath
		for last > 1 && isAnyDepth(names[last-1]) {
			last--
		}
		before, trailing := names[last-1], len(names)-last
		needsOneMore := trailing > 1 || trailing == 1 && before[len(before)-1] == "*"
		if !deny && needsOneMore {
			end = "/"
		}
		var pattern strings.Builder
		for i, name := range names[:last] {
			if i < last-1 && isAnyDepth(name) {
				pattern.WriteString("([^/]+/)*")
				continue
			}
			part, err := namePattern(name, literal, deny)
			if err != nil {
				return glob{}, err
			}
			if pattern.WriteString(part); i < last-1 {
				pattern.WriteString("/")
			}
		}
		patterns = append(patterns, pattern.String()+end)
		g.deep = g.deep || last > 1
	}
	g.pattern = "^" + strings.Join(each(strings.Split(strings.TrimSuffix(dir, "/"), "/"), literal), "/") + "/" + either(patterns)
	return g, nil
}

// token returns the length of the character, escape or class that starts text.
func token(text string) int {
	switch text[0] {
	case '\\':
		_, size := utf8.DecodeRuneInString(text[1:])
		return 1 + size
	case '[':
		i := 1
		for _, first := range []string{"!^", "]"} {
			if i < len(text) && strings.IndexByte(first, text[i]) >= 0 {
				i++
			}
		}
		for ; i < len(text) && text[i] != ']'; i++ {
			if text[i] == '\\' {
				i++
			}
		}
		return min(i+1, len(text))
	}
	_, size := utf8.DecodeRuneInString(text)
	return size
}

// expand appends to choices the globs without braces that done+text stands for.
func expand(choices []string, done, text string) ([]string, error) {
	open, start, depth := 0, 0, 0
	var parts []string
	for i := 0; i < len(text); i += token(text[i:]) {
		switch c := text[i]; {
		case c == '[' && depth > 0 && strings.ContainsAny(text[i:i+token(text[i:])], "{,}"):
			return nil, errors.New("a class inside braces holds a brace or comma: write it as several globs")
		case c == '{':
			if depth++; depth == 1 {
				open, start = i, i+1
			}
		case c == ',' && depth == 1:
			parts, start = append(parts, text[start:i]), i+1
		case c == '}':
			if depth--; depth > 0 {
				continue
			}
			done += text[:open]
			for _, part := range append(parts, text[start:i]) {
				rest := part + text[i+1:]
				if !joinsPlainly(done, rest) {
					return nil, errors.New("a brace leaves the meaning of a star in doubt: write it as several globs")
				}
				var err error
				if choices, err = expand(choices, done, rest); err != nil {
					return nil, err
				}
			}
			return choices, nil
		}
	}
	if len(choices) == maxChoices {
		return nil, errors.New("its braces make over 256 choices: use a wildcard")
	}
	return append(choices, done+text), nil
}

// joinsPlainly reports whether doublestar reads the texts on the two sides of
// an opening brace as it would read them written together.
func joinsPlainly(before, after string) bool {
	switch {
	case strings.HasSuffix(before, "**"):
		return false
	case strings.HasSuffix(before, "*"):
		return after != "" && after[0] != '*'
	}
	return !strings.HasSuffix(before, "/") || after != "**"
}

// splitNames returns the tokens of each name in a glob without braces.
func splitNames(text string) [][]string {
	names := [][]string{nil}
	for text != "" {
		size := token(text)
		if text[0] == '/' {
			names = append(names, nil)
		} else {
			names[len(names)-1] = append(names[len(names)-1], text[:size])
		}
		text = text[size:]
	}
	return names
}

func isAnyDepth(name []string) bool { return slices.Equal(name, []string{"*", "*"}) }

func namePattern(name []string, literal func(string) string, deny bool) (string, error) {
	if isAnyDepth(name) || slices.Equal(name, []string{"*"}) {
		return "[^/]+", nil
	}
	var pattern, text string
	for i, tok := range name {
		var wild string
		switch {
		case tok == `\/`, tok == "*" && i > 1 && isAnyDepth(name[i-2:i]):
			return "", errors.New(`it holds \/ or ***: write / or **`)
		case tok == "*":
			wild = "[^/]*"
		case tok == "?", tok[0] == '[':
			if wild = class(tok, deny); wild == "" {
				return "", errors.New("a class holds no ASCII character: list the names in braces")
			}
		default:
			text += strings.TrimPrefix(tok, `\`)
			continue
		}
		pattern, text = pattern+literal(text)+wild, ""
	}
	return pattern + literal(text), nil
}

// class translates ? or a class by asking doublestar about each character, so
// that the two cannot read it differently.
func class(tok string, deny bool) string {
	negated := tok == "?" || tok[1] == '!' || tok[1] == '^'
	has := func(c byte) bool {
		name := string(c)
		switch {
		case deny:
			return c != '/' && (doublestar.MatchUnvalidated(policy.Fold(tok), policy.Fold(name)) || doublestar.MatchUnvalidated(tok, name))
		case negated:
			// If Seatbelt ignores case, the A in [!a] would let a in.
			return c != '/' && doublestar.MatchUnvalidated(tok, strings.ToLower(name)) && doublestar.MatchUnvalidated(tok, strings.ToUpper(name))
		}
		return c != '/' && doublestar.MatchUnvalidated(tok, name)
	}
	var ranges strings.Builder
	var choices []string
	for c := byte(' '); c <= '~'; c++ {
		switch {
		case !has(c):
		case special(c):
			choices = append(choices, quote(string(c)))
		default:
			last := c
			for next := c + 1; next <= '~' && has(next); next++ {
				if !special(next) {
					last = next
				}
			}
			if ranges.WriteString(string(c)); last > c {
				ranges.WriteString("-" + string(last))
			}
			c = last
		}
	}
	if ranges.String() != "" {
		choices = append(choices, "["+ranges.String()+"]")
	}
	switch {
	case !deny:
	case negated || strings.ContainsFunc(tok, func(r rune) bool { return r < ' ' || r > '~' }):
		// The letter is the first half of a decomposed character.
		choices = append(choices, "[a-zA-Z]?"+otherChar)
	default:
		for _, r := range "\u0130\u0131\u017f\u212a" { // these fold to i, s and k
			if has(policy.Fold(string(r))[0]) {
				choices = append(choices, string(r))
			}
		}
	}
	if len(choices) == 0 {
		return ""
	}
	return either(choices)
}

// special reports whether engines differ on what c means inside brackets.
func special(c byte) bool { return strings.IndexByte(`-[\]^`, c) >= 0 }
