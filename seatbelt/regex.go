package seatbelt

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Patterns keep to what other profiles are known to use: anchors, groups,
// classes of ASCII characters, | * + ? and escaped punctuation. They mean the
// same whether Seatbelt matches bytes or characters.

const (
	// orBeneath and exactly end the pattern of a path.
	orBeneath = "(/|$)"
	exactly   = "$"
	// beyondASCII matches other characters, or their bytes.
	beyondASCII = "[^ -~]+"
	// maxPattern is where a list of paths is split. Seatbelt's own bound is not
	// known, so this stays under the length of a path.
	maxPattern = 1000
)

// quote matches text and nothing else.
func quote(text string) string {
	const meta = `\.+*?()|[]{}^$`
	if !strings.ContainsAny(text, meta) {
		return text
	}
	var out strings.Builder
	for i := range len(text) {
		if strings.IndexByte(meta, text[i]) >= 0 {
			out.WriteByte('\\')
		}
		out.WriteByte(text[i])
	}
	return out.String()
}

func either(patterns []string) string {
	if len(patterns) == 1 {
		return patterns[0]
	}
	return "(" + strings.Join(patterns, "|") + ")"
}

// spellings matches text in any case, composed or decomposed, since a Mac's
// volumes take those for one name and Seatbelt's patterns may not.
func spellings(text string) string {
	forms := []string{text}
	for _, form := range []string{norm.NFC.String(text), norm.NFD.String(text)} {
		if !slices.Contains(forms, form) {
			forms = append(forms, form)
		}
	}
	if len(forms) == 1 {
		return inAnyCase(text)
	}
	return either(each(forms, inAnyCase))
}

func inAnyCase(text string) string {
	out := make([]byte, 0, 6*len(text))
	var room [4]rune
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		switch all := appendCases(room[:0], r); {
		case len(all) == 1:
			out = append(out, quote(text[:size])...)
		case slices.Max(all) <= unicode.MaxASCII:
			out = append(out, '[', byte(all[0]), byte(all[1]), ']')
		case r <= unicode.MaxASCII:
			// No profile that is known to compile has the long s, the Kelvin sign or the Turkish
			// pair, and every default profile would. Taking any such text for them denies more.
			out = append(out, '(', '[', byte(unicode.ToLower(r)), byte(unicode.ToUpper(r)))
			out = append(out, "]|"+beyondASCII+")"...)
		default:
			before := byte('(')
			for _, r := range all {
				out, before = utf8.AppendRune(append(out, before), r), '|'
			}
			out = append(out, ')')
		}
		text = text[size:]
	}
	return string(out)
}

// appendCases appends the characters that policy.Fold takes for r, r among them.
func appendCases(all []rune, r rune) []rune {
	lower := unicode.ToLower(unicode.ToUpper(r))
	if lower == 'i' {
		// Unicode's folding leaves the Turkish pair out.
		return append(all, 'i', 'I', 'İ', 'ı')
	}
	all = append(all, lower)
	for next := unicode.SimpleFold(lower); next != lower; next = unicode.SimpleFold(next) {
		all = append(all, next)
	}
	return all
}

// pathPatterns returns patterns that between them match every spelling of the
// paths, each followed by end. Paths share a pattern, and their common directories
// within it, since each pattern is tried on every open.
func pathPatterns(paths []string, end string) []string {
	if end == orBeneath && slices.Contains(paths, "/") {
		return []string{"^/"}
	}
	names := make([][]string, len(paths))
	for i, p := range paths {
		names[i] = strings.Split(p[1:], "/")
	}
	slices.SortFunc(names, slices.Compare)
	names = slices.CompactFunc(names, slices.Equal)

	var patterns []string
	for len(names) > 0 {
		n, size := 0, 0
		for ; n < len(names); n++ {
			shared := 0
			for n > 0 && shared < min(len(names[n]), len(names[n-1])) && names[n][shared] == names[n-1][shared] {
				shared++
			}
			for _, name := range names[n][shared:] {
				size += len(spellings(name)) + len("(/|)?")
			}
			if n > 0 && size > maxPattern {
				break
			}
		}
		patterns = append(patterns, "^/"+tree(names[:n])+end)
		names = names[n:]
	}
	return patterns
}

// tree matches any of the paths, which are sorted lists of names.
func tree(paths [][]string) string {
	var branches []string
	for len(paths) > 0 {
		name, ends := paths[0][0], len(paths[0]) == 1
		var below [][]string
		for ; len(paths) > 0 && paths[0][0] == name; paths = paths[1:] {
			if len(paths[0]) > 1 {
				below = append(below, paths[0][1:])
			}
		}
		branch := spellings(name)
		if len(below) > 0 && ends {
			branch += "(/" + tree(below) + ")?"
		} else if len(below) > 0 {
			branch += "/" + tree(below)
		}
		branches = append(branches, branch)
	}
	return either(branches)
}
