package policy

import (
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
)

// fields is a Policy without its methods.
type fields Policy

// strictly holds whatever options the caller has. A field that is unknown,
// repeated or in another case could be, or replace, a restriction.
func strictly() json.Options {
	return json.JoinOptions(json.RejectUnknownMembers(true), json.FormatNilSliceAsNull(true), jsonv1.FormatDurationAsNano(true))
}

// MarshalJSON writes every field, and always the mode. It fails on text that
// is not UTF-8, which would come back as other text. Keep a Policy in a named
// field: a struct that embeds one gets this method, and loses its other fields.
func (p Policy) MarshalJSON() ([]byte, error) {
	p.Mode = p.Name()
	return json.Marshal(fields(p), strictly())
}

// UnmarshalJSON replaces p. It refuses an object with no mode, since the default may be wider than what was meant.
func (p *Policy) UnmarshalJSON(data []byte) error {
	if jsontext.Value(data).Kind() == 'n' {
		return nil // as encoding/json does for null
	}
	var read fields
	if err := json.Unmarshal(data, &read, strictly()); err != nil {
		return Invalid("%w", err)
	}
	if read.Mode == "" {
		return Invalid(`the JSON has no "mode", so it is not a whole policy: marshal the policy again, from its source`)
	}
	*p = Policy(read)
	return nil
}
