package policy_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/sbx/sbx/policy"
)

func TestCredentialCovers(t *testing.T) {
	c := policy.Credential{Env: "T", Hosts: []string{"A.test", "*.b.test", "c.test:8443"}}
	for _, to := range []struct {
		host string
		port uint16
		want bool
	}{
		{"a.test", 443, true}, {"a.test", 80, false}, {"a.test", 8443, false}, {"x.a.test", 443, false},
		{"x.b.test", 443, true}, {"b.test", 443, false}, {"xb.test", 443, false}, {"c.test", 8443, true}, {"c.test", 443, false},
	} {
		if c.Covers(to.host, to.port) != to.want {
			t.Errorf("%+v", to)
		}
	}
}

func TestUnsafeCredentialsAreRefused(t *testing.T) {
	for _, c := range []policy.Credential{
		{Env: "T"}, {Hosts: []string{"a.test"}}, {Env: "T=canary", Hosts: []string{"a.test"}},
		{Env: "T", Hosts: []string{"a.test:80"}}, {Env: "T", Hosts: []string{"192.0.2.0/24"}}, {Env: "T", Hosts: []string{"*"}},
	} {
		if err := (policy.Policy{Credentials: []policy.Credential{c}}).Validate(); !errors.Is(err, policy.ErrInvalid) || strings.Contains(err.Error(), "canary") {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
