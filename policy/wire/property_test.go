package wire_test

import (
	jsonv1 "encoding/json"
	"encoding/json/v2"
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/internal/policytest"
	"github.com/sbx/sbx/policy/wire"
)

// samples are the valid values of the texts that not just any word fits, by field.
var samples = map[string][]string{
	"Mode":       {"", "read-only", "workspace-write", "full-access", "external-sandbox"},
	"AllowHosts": {"a.example", "*.b.example", "c.example:8443", "192.0.2.0/24", "[2001:db8::1]:22"},
	"Hosts":      {"a.example", "*.b.example:8443"},
	"Waive":      {"protect", "metadata", "network"},
	"Revert":     {"", "on-failure", "always"},
	"Env":        {"A", "B_2"},
	"":           {"a", "~/b c", "**/*.pem", "!é\"\\<", "@x"},
}

// fill sets about half of the fields of v. It goes by reflection, so a field that Policy gains is tested too.
func fill(r *rand.Rand, v reflect.Value, field string) {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			if r.IntN(2) == 0 {
				fill(r, v.Field(i), v.Type().Field(i).Name)
			}
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1+r.IntN(2), 2))
		for i := range v.Len() {
			fill(r, v.Index(i), field)
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(r, v.Elem(), field)
	case reflect.String:
		texts := samples[field]
		if texts == nil {
			texts = samples[""]
		}
		v.SetString(texts[r.IntN(len(texts))])
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int64:
		v.SetInt(r.Int64() >> r.IntN(63))
	default:
		v.SetUint(r.Uint64() >> 1 >> r.IntN(63))
	}
}

func randomPolicies(t *testing.T) (policies []policy.Policy) {
	r := rand.New(rand.NewPCG(1, 2))
	for len(policies) < 2000 {
		var p policy.Policy
		if fill(r, reflect.ValueOf(&p).Elem(), ""); p.Validate() == nil {
			p.Mode = p.Name()
			policies = append(policies, p)
		}
	}
	for field := range reflect.TypeFor[policy.Policy]().Fields() {
		isSet := func(p policy.Policy) bool { return !reflect.ValueOf(p).FieldByIndex(field.Index).IsZero() }
		if !slices.ContainsFunc(policies, isSet) {
			t.Fatalf("no valid policy has %s: add samples for it", field.Name)
		}
	}
	return policies
}

// reached lists which of some hosts and ports a policy lets the proxy reach.
func reached(t *testing.T, p policy.Policy) (verdicts []bool) {
	r, err := policy.NewResolved(p)
	if err != nil {
		t.Fatal(err)
	}
	for _, host := range []string{"a.example", "x.a.example", "b.example", "x.b.example", "c.example", "192.0.2.7", "192.0.3.7", "2001:db8::1"} {
		for _, port := range []uint16{22, 80, 443, 8443} {
			verdicts = append(verdicts, r.Decide(policy.Request{Op: policy.ConnectProxy, Host: host, Port: port}).Allowed)
		}
	}
	return verdicts
}

func TestAPolicyNeverWidensOnItsWayToTheHelper(t *testing.T) {
	for _, sent := range randomPolicies(t) {
		w, err := wire.Encode(sent)
		if err != nil {
			t.Fatal(err)
		}
		got, err := w.Decode()
		if err != nil {
			t.Fatal(err)
		}
		// The allowlist is respelled, so it is compared by what it allows.
		if !slices.Equal(reached(t, got), reached(t, sent)) {
			t.Fatalf("the allowlist %q arrived as %q", sent.AllowHosts, got.AllowHosts)
		}
		if got.AllowHosts = sent.AllowHosts; !reflect.DeepEqual(got, sent) {
			t.Fatalf("sent %+v\ngot  %+v", sent, got)
		}
	}
}

func TestAPolicyPassesThroughEitherJSONPackage(t *testing.T) {
	for _, sent := range randomPolicies(t) {
		sent.Env = append(sent.Env, "C=a value")
		// A field that the JSON leaves out must not keep what was there before.
		one, two := policy.Policy{AllowGit: true}, policy.Policy{AllowGit: true}
		text1, err1 := jsonv1.Marshal(sent)
		text2, err2 := json.Marshal(sent)
		if err := errors.Join(err1, err2, jsonv1.Unmarshal(text1, &one), json.Unmarshal(text2, &two)); err != nil {
			t.Fatal(err)
		}
		if !reflect.DeepEqual(one, sent) || !reflect.DeepEqual(two, sent) {
			t.Fatalf("sent %+v\ngot  %+v\nand  %+v", sent, one, two)
		}
	}
}

func TestJSONThatIsNoWholePolicyIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{"network_access":true}`:                   `no "mode"`,
		`{"mode":"read-only","deny_all":true}`:      "deny_all",
		`{"mode":"read-only","MODE":"full-access"}`: "MODE",
		`{"mode":"read-only","mode":"full-access"}`: "duplicate",
	} {
		policytest.ExpectInvalid(t, jsonv1.Unmarshal([]byte(text), new(policy.Policy)), want)
	}
	_, err := wire.Wire{Policy: `{"type":"read_only","mode":"full-access"}`}.Decode()
	policytest.ExpectInvalid(t, err, "stored policy")
}

func TestRawKeepsEveryByte(t *testing.T) {
	sent := map[string][]string{"\xff": {"", "plain", "\xc3", "\x00", "\x00YQ==", "a\x00\xff"}}
	text, err := json.Marshal(sent, wire.Raw())
	var got map[string][]string
	if err := errors.Join(err, json.Unmarshal(text, &got, wire.Raw())); err != nil || !reflect.DeepEqual(got, sent) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestSplitKeepsCharactersWhole(t *testing.T) {
	text := "a" + strings.Repeat("é€", 100_000)
	parts := wire.Split(text)
	for _, part := range parts {
		if len(part) >= 128<<10 || !utf8.ValidString(part) {
			t.Errorf("a part has %d bytes, or is not text", len(part))
		}
	}
	if strings.Join(parts, "") != text {
		t.Error("the parts do not add up")
	}
}
