package environ

import (
	"slices"
	"strings"
)

// This file judges a piece of text by its look alone.

const digits = "0123456789"

func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isLower(c byte) bool  { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool  { return 'A' <= c && c <= 'Z' }
func isLetter(c byte) bool { return isLower(c) || isUpper(c) }
func isAlnum(c byte) bool  { return isLetter(c) || isDigit(c) }

// alnumOr returns a test for letters, digits and the given characters.
func alnumOr(more string) func(byte) bool {
	return func(c byte) bool { return isAlnum(c) || strings.IndexByte(more, c) >= 0 }
}

// skip returns the first index from at whose byte fails the test.
func skip(text string, at int, test func(byte) bool) int {
	for at < len(text) && test(text[at]) {
		at++
	}
	return at
}

// skipBack returns the start of the bytes before at that pass the test.
func skipBack(text string, at int, test func(byte) bool) int {
	for at > 0 && test(text[at-1]) {
		at--
	}
	return at
}

func consistsOf(text string, test func(byte) bool) bool {
	return text != "" && skip(text, 0, test) == len(text)
}

func isNumber(text string) bool { return consistsOf(text, isDigit) }

func isHex(text string) bool {
	return consistsOf(text, func(c byte) bool { return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'f' })
}

// isSwitch takes log levels too, for the likes of RUST_LOG=auth=debug.
func isSwitch(text string) bool {
	const switches = " 0 1 TRUE FALSE YES NO ON OFF NONE AUTO ENABLED DISABLED TRACE DEBUG INFO WARN ERROR "
	isShortWord := len(text) <= len("DISABLED") && consistsOf(text, isAlnum)
	return text == "" || isShortWord && among(switches, asciiUpper(text))
}

// isFilePath tells a path from base64 that starts with a slash, and from the path of a web hook.
func isFilePath(text string) bool {
	if strings.HasPrefix(text, "./") || strings.HasPrefix(text, "../") || strings.HasPrefix(text, "~/") {
		return true
	}
	rest, absolute := strings.CutPrefix(text, "/")
	top, _, _ := strings.Cut(rest, "/")
	if !absolute || !consistsOf(top, alnumOr("_")) {
		return false
	}
	isUsual := len(top) > 2 && top == strings.ToLower(top) && !isRandom(top)
	return isUsual && !among(" services api hooks webhook webhooks ", top) || among(" Users Volumes Library Applications System ", top)
}

// isHostName reports a dotted name in lower case. Clouds put random labels into those.
func isHostName(text string) bool {
	const longestTop = len("internal")
	_, top, dotted := strings.CutLast(text, ".")
	isLabels := consistsOf(text, func(c byte) bool { return isLower(c) || isDigit(c) || c == '.' || c == '-' })
	return dotted && isLabels && len(top) > 1 && len(top) <= longestTop && consistsOf(top, isLower)
}

// issuerPrefixes start the tokens of well-known services, however regular the rest may look.
const issuerPrefixes = "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- glrt- gldt- sk- sk_live_ sk_test_ rk_live_ rk_test_ whsec_ " +
	"xoxa- xoxb- xoxp- xoxs- xapp- AKIA ASIA AIza ya29. GOCSPX- eyJ pypi- dckr_pat_ dop_v1_ hvs. SG. shpat_ django-insecure- AGE-SECRET-KEY-"

func hasIssuerPrefix(token string) bool {
	const shortestRest = 12
	if len(token) <= shortestRest {
		return false
	}
	for prefix := range strings.SplitSeq(issuerPrefixes, " ") {
		if strings.HasPrefix(token, prefix) && len(token) >= len(prefix)+shortestRest {
			return true
		}
	}
	return false
}

// followers has, for each letter, those that often follow it in English and in programs' names.
var followers = [26]string{
	"bcdfgiklmnprstuvwxyz", "aeijlorsuy", "acehiklmoprstuy", "abdeiloprsuy", "abcdefgilmnopqrstuvwxy", "aefilorstuy", "aceghilnorsu",
	"aeiortuy", "abcdefgklmnoprstvxz", "aeosu", "aeinsu", "adefilopstuy", "abdeilmopsuy", "acdefgiklnopstuvy", "abcdefgijklmnoprstuvwxy",
	"aeghiloprstuy", "lu", "acdegiklmnoprstuvy", "acehiklmnopqstuwy", "acehilmoprstuwy", "abcdefgilmnprstx", "aeio", "aehinors", "aceipt",
	"aelmnopst", "aeio",
}

// oddPairs counts the neighbouring letters and digits, and those of them that words and versions seldom have.
func oddPairs(text string) (odd, pairs int) {
	for i := 1; i < len(text); i++ {
		a, b := text[i-1], text[i]
		if !isAlnum(a) || !isAlnum(b) {
			continue
		}
		pairs++
		switch {
		case isDigit(a) && isDigit(b):
		case isDigit(a) != isDigit(b), isLower(a) && isUpper(b):
			odd++
		case isUpper(a) && isLower(b) && i > 1 && isUpper(text[i-2]):
			odd++
		case strings.IndexByte(followers[a|0x20-'a'], b|0x20) < 0:
			odd++
		}
	}
	return odd, pairs
}

// isRandom reports text that a generator is likelier to have made than a person.
func isRandom(text string) bool {
	// The shorter the text, the greater the share of odd pairs that a name can have by chance.
	odd, pairs := oddPairs(text)
	atLeast := func(count, percent int) bool { return odd >= count && odd*100 >= pairs*percent }
	return atLeast(5, 50) || atLeast(6, 40) || atLeast(8, 30)
}

// isGenerated reports a token that is random as a whole, or has a random part.
func isGenerated(token string) bool {
	const shortestHex, longestNumber = 16, 10
	if isRandom(token) || isUUID(token) {
		return true
	}
	for run := range runs(token, isAlnum) {
		part := token[run.from:run.to]
		if isNumber(part) {
			if isRound := strings.HasSuffix(part, "000"); len(part) > longestNumber && !isRound {
				return true
			}
		} else if isRandom(part) || len(part) >= shortestHex && isHex(part) {
			return true
		}
	}
	return false
}

func isUUID(text string) bool {
	return len(text) == 36 && strings.Count(text, "-") == 4 && isHex(strings.ReplaceAll(text, "-", ""))
}

// isPassword reports a value in one of the shapes that people give their passwords.
func isPassword(value string) bool {
	const shortest, symbols = 8, "!#$%&*?@^"
	// A generator's symbols cut its letters into runs that are too short to judge.
	kinds := 0
	for _, symbol := range symbols {
		kinds += min(strings.Count(value, string(symbol)), 1)
	}
	isOneWord, isJumbled := !strings.ContainsAny(value, " \t\n"), kinds > 2 || kinds > 0 && isRandom(value)
	if isOneWord && len(value) >= shortest && isJumbled {
		return true
	}
	if len(value) < shortest || strings.ContainsAny(value, "/=,\\") {
		return false
	}
	// Google and Apple print theirs in groups of letters.
	if groups := strings.FieldsFunc(value, func(r rune) bool { return r == ' ' || r == '-' }); len(groups) > 3 {
		odd, _ := oddPairs(value)
		if odd > 2 && !slices.ContainsFunc(groups, func(g string) bool { return len(g) != len(groups[0]) || len(g) < 4 }) {
			return true
		}
	}
	if !isOneWord {
		return false
	}
	word := strings.TrimRight(value, digits)
	isWordAndNumber := len(word) >= 5 && consistsOf(word, isLetter) && len(value)-len(word) >= 3
	upper := asciiUpper(value)
	saysSo := consistsOf(value, isAlnum) && (strings.Contains(upper, "SECRET") || strings.Contains(upper, "PASSW"))
	_, afterAt, _ := strings.Cut(value, "@")
	isAddressOrVersion := strings.Contains(afterAt, ".") && consistsOf(value, alnumOr("@.+_:-"))
	hasSymbols := strings.ContainsAny(value, symbols) && !isAddressOrVersion && value[0] != '%'
	odd, _ := oddPairs(value)
	hasLetters, isMixed := upper != strings.ToLower(value), strings.ContainsAny(value, digits) || odd > 2 || strings.HasSuffix(value, "!")
	meetsRules := hasSymbols && hasLetters && isMixed
	return isWordAndNumber || saysSo || meetsRules
}
