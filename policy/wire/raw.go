package wire

import (
	"encoding/base64"
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"strings"
	"unicode/utf8"
)

// rawMark starts a string that stands for bytes, in base64.
const rawMark = "\x00"

// Raw returns the options with which strings pass through JSON byte for byte.
// Paths, arguments and variables need not be UTF-8, and JSON's strings have to.
// It is for messages between processes of sbx, so an unknown field is an error.
func Raw() json.Options {
	return json.JoinOptions(
		json.WithMarshalers(json.MarshalToFunc(marshalRaw)), json.WithUnmarshalers(json.UnmarshalFromFunc(unmarshalRaw)),
		json.RejectUnknownMembers(true), jsonv1.FormatDurationAsNano(true),
	)
}

func marshalRaw(out *jsontext.Encoder, text string) error {
	if !utf8.ValidString(text) || strings.HasPrefix(text, rawMark) {
		text = rawMark + base64.StdEncoding.EncodeToString([]byte(text))
	}
	return out.WriteToken(jsontext.String(text))
}

func unmarshalRaw(in *jsontext.Decoder, text *string) error {
	if in.PeekKind() != '"' {
		return errors.ErrUnsupported // the default takes null, and refuses the rest
	}
	token, err := in.ReadToken()
	if err != nil {
		return err
	}
	encoded, isRaw := strings.CutPrefix(token.String(), rawMark)
	if *text = encoded; isRaw {
		var bytes []byte
		bytes, err = base64.StdEncoding.DecodeString(encoded)
		*text = string(bytes)
	}
	return err
}

// Split cuts text into parts that each fit into one argument or variable.
// Linux passes at most 128 KiB in one: see MAX_ARG_STRLEN in execve(2).
func Split(text string) (parts []string) {
	const most = 120 << 10
	for len(text) > most {
		end := most
		for end > most-utf8.UTFMax && !utf8.RuneStart(text[end]) {
			end--
		}
		parts, text = append(parts, text[:end]), text[end:]
	}
	return append(parts, text)
}
