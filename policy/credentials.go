package policy

import (
	"slices"
	"strings"
)

// validateCredentials reports the first binding that the proxy could not keep safe.
func (p Policy) validateCredentials() error {
	for _, c := range p.Credentials {
		if c.Env == "" || strings.ContainsAny(c.Env, "=\x00") {
			return Invalid("credential %.40q is not a variable's name: give the name alone, and set the value in the environment", strings.Split(c.Env, "=")[0])
		}
		if len(c.Hosts) == 0 {
			return Invalid("credential %s is bound to no host: name one, or drop it", c.Env)
		}
		rules, err := parseHosts(c.Hosts)
		if err != nil {
			return err
		}
		for i, rule := range rules {
			if slices.Equal(rule.Ports, []uint16{80}) {
				return Invalid("credential %s cannot go to %q, since it is sent over TLS alone: drop the port", c.Env, c.Hosts[i])
			}
			if rule.IsRange() {
				return Invalid("credential %s cannot go to the range %q: name each host", c.Env, c.Hosts[i])
			}
		}
	}
	return nil
}

// Covers reports whether the credential may go to a host, a result of ParseHost.
func (c Credential) Covers(host string, port uint16) bool {
	rules, _ := parseHosts(c.Hosts) // Validate has seen them
	return port != 80 && rules.Has(host, port)
}

// ProxiedHosts lists what the proxy may reach: the allowlist, and the hosts that
// credentials are bound to. The run needs the proxy if there are any.
func (p Policy) ProxiedHosts() []string {
	hosts := slices.Clip(p.AllowHosts)
	for _, c := range p.Credentials {
		hosts = append(hosts, c.Hosts...)
	}
	return hosts
}

// UsesProxy reports whether the command needs the proxy: for the hosts that the
// policy names, or for those that a person may yet approve.
func (p Policy) UsesProxy() bool { return len(p.ProxiedHosts()) > 0 || p.Ask && !p.Net }

// OpenNetwork reports whether all IP traffic is allowed.
func (p Policy) OpenNetwork() bool { return p.Net && len(p.AllowHosts) == 0 }

// Binds reports whether the variable is one of the policy's credentials.
func (p Policy) Binds(name string) bool {
	return slices.ContainsFunc(p.Credentials, func(c Credential) bool { return c.Env == name })
}
