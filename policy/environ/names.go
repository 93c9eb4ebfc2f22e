package environ

import (
	"slices"
	"strings"
)

// These lists hold words in capitals, with a space on each side.
const (
	// credentialParts mark a credential anywhere in a name.
	credentialParts = "TOKEN SECRET PASSW PASSPHRASE PASSCODE CREDENTIAL APIKEY AUTHORIZATION MNEMONIC"
	// credentialEndings mark one at the end of a word, as in SSHPASS and AUTHKEY.
	credentialEndings = "KEY KEYS AUTH PASS PWD"
	// credentialWords mark one as whole words.
	credentialWords = " PW OTP TOTP COOKIE PAT PIN SALT PEPPER CRED CREDS JWT BEARER PSK HMAC PHRASE SIG SIGNATURE "
	// lookalikes only happen to hold one of those.
	lookalikes = " BYPASS RPASS COMPASS ASKPASS MONKEY HOTKEY HOTKEYS TOKENIZER TOKENIZERS OLDPWD "
	// openKeys come before a KEY that opens nothing.
	openKeys = " CACHE SORT PARTITION PUBLIC PUBLISHABLE PROJECT OBJECT FOREIGN IDEMPOTENCY "
	// properties end a name that is about a credential and does not hold it, such as TOKEN_TTL.
	properties = " URL URI ENDPOINT HOST PORT DOMAIN FILE FILENAME PATH DIR STORE ENABLED DISABLED REQUIRED TTL TIMEOUT EXPIRY EXPIRATION IN " +
		"LIFETIME AGE SECONDS MINUTES HOURS DAYS LENGTH SIZE BITS LIMIT COUNT ROUNDS TYPE MODE METHOD MECHANISM PROVIDER BACKEND " +
		"DRIVER STRATEGY SCHEME SCHEMES PREFERENCE ALGORITHM ALG ISSUER AUDIENCE REALM SCOPE SCOPES NAME USER USERNAME ALIAS PREFIX FORMAT REGION " +
		"VERSION SOURCE DATABASE POLICY SAMESITE SECURE HELPER PLUGIN "
	// digests end the name of a hash that is no secret, and counters that of a long number.
	digests  = " SHA SHA1 SHA256 COMMIT REV REVISION REF DIGEST CHECKSUM VERSION TAG SEED "
	counters = " ID NUMBER EPOCH TIME TIMESTAMP SEED BYTES SIZE LIMIT MAX MS "
)

func among(list, word string) bool {
	for at := 0; word != ""; at++ {
		i := strings.Index(list[at:], word)
		if i < 0 {
			break
		}
		if at += i; list[at-1] == ' ' && list[at+len(word)] == ' ' {
			return true
		}
	}
	return false
}

// nameWords splits API_KEY, api.key and apiKey alike, into capitals. It leaves out numbers.
func nameWords(name string) []string {
	words, upper, start := make([]string, 0, 4), asciiUpper(name), 0
	for i := 0; i <= len(name); i++ {
		inWord := i < len(name) && isAlnum(name[i])
		startsWord := inWord && i > 0 && isUpper(name[i]) && isLower(name[i-1])
		if inWord && !startsWord {
			continue
		}
		if word := upper[start:i]; word != "" && !isNumber(word) {
			words = append(words, word)
		}
		if start = i; !startsWord {
			start++
		}
	}
	return words
}

// asciiUpper keeps the length, which strings.ToUpper does not.
func asciiUpper(text string) string {
	upper := []byte(text)
	for i, c := range upper {
		if isLower(c) {
			upper[i] = c - 'a' + 'A'
		}
	}
	return string(upper)
}

func endsIn(name, list string) bool {
	words := nameWords(name)
	return len(words) > 0 && among(list, words[len(words)-1])
}

// IsCredentialName reports whether the name of a variable, an option or a field marks it as a credential.
func IsCredentialName(name string) bool {
	if name == "--jobserver-auth" || strings.HasPrefix(name, "GIT_CONFIG_KEY_") {
		return false // make's descriptors, and the name of one of git's settings
	}
	words := nameWords(name)
	for i, word := range words {
		isOpenKey := word == "KEY" && i > 0 && among(openKeys, words[i-1])
		if marksCredential(strings.TrimRight(word, digits)) && !isOpenKey {
			return !among(properties, words[len(words)-1])
		}
	}
	return false
}

func marksCredential(word string) bool {
	marked := among(credentialWords, word)
	for part := range strings.SplitSeq(credentialParts, " ") {
		marked = marked || strings.Contains(word, part)
	}
	for ending := range strings.SplitSeq(credentialEndings, " ") {
		marked = marked || strings.HasSuffix(word, ending)
	}
	return marked && !among(lookalikes, word)
}

// isCredential reports a value that is a secret by its name. A switch, a file's
// path and a count of a language model's tokens are none, under any name.
func isCredential(name, value string) bool {
	if isSwitch(value) || isFilePath(value) || !IsCredentialName(name) {
		return false
	}
	countsTokens := isNumber(value) && slices.Contains(nameWords(name), "TOKENS")
	return !countsTokens
}
