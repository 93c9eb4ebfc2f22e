package policy

import (
	"slices"
	"strings"
)

// shortestGuess is the least length at which a value is taken for a secret on
// its name alone. Below it lie the "1" and "false" of switches.
const shortestGuess = 6

// validateCredentials reports the first binding that the proxy could not keep safe.
func (p Policy) validateCredentials() error {
	for _, c := range p.Credentials {
		if c.Env == "" || strings.ContainsAny(c.Env, "=\x00") {
			return invalid("credential %.40q is not a variable's name: give the name alone, and set the value in the environment", strings.Split(c.Env, "=")[0])
		}
		if len(c.Hosts) == 0 {
			return invalid("credential %s is bound to no host: name one, or drop it", c.Env)
		}
		rules, err := parseHosts(c.Hosts)
		if err != nil {
			return err
		}
		for i, rule := range rules {
			if slices.Equal(rule.ports, []uint16{80}) {
				return invalid("credential %s cannot go to %q, since it is sent over TLS alone: drop the port", c.Env, c.Hosts[i])
			}
			if rule.addrs.IsValid() && !rule.addrs.IsSingleIP() {
				return invalid("credential %s cannot go to the range %q: name each host", c.Env, c.Hosts[i])
			}
		}
	}
	return nil
}

// Covers reports whether the credential may go to a host, a result of ParseHost.
func (c Credential) Covers(host string, port uint16) bool {
	rules, _ := parseHosts(c.Hosts) // Validate has seen them
	return port != 80 && (&Resolved{hosts: rules}).lists(host, port)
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

func (p Policy) binds(name string) bool {
	return slices.ContainsFunc(p.Credentials, func(c Credential) bool { return c.Env == name })
}

// IsCredentialName reports whether a variable's name marks it as a credential.
func IsCredentialName(name string) bool { return looksSecret(name, "") }

// isSecret reports a variable whose value must stay out of the audit log.
func (p Policy) isSecret(name, value string) bool {
	return value != "" && p.binds(name) || len(value) >= shortestGuess && looksSecret(name, value)
}

// Secrets returns the values in env that must stay out of the audit log.
func (p Policy) Secrets(env []string) (values []string) {
	for _, entry := range env {
		if name, value, _ := strings.Cut(entry, "="); p.isSecret(name, value) && !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return values
}

// redactPrefix takes a withheld secret to the helper, which has to know it to
// keep it out of the audit log. No variable so named goes on to the command.
const redactPrefix = "SBX_SECRET_"

// AuditEnv returns what the helper needs beside HelperEnv: those secrets of env
// that the command line quotes, renamed. It holds nothing that argv does not.
func (p Policy) AuditEnv(env, argv []string) (carried []string) {
	if p.Audit == "" || !p.Confines() {
		return nil
	}
	for _, entry := range env {
		if name, value, _ := strings.Cut(entry, "="); p.isSecret(name, value) &&
			slices.ContainsFunc(argv, func(word string) bool { return strings.Contains(word, value) }) {
			carried = append(carried, redactPrefix+entry)
		}
	}
	return carried
}

// withoutCredentials drops the bound variables, even one that is passed on purpose.
func (p Policy) withoutCredentials(env environ) environ {
	return slices.DeleteFunc(env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return p.binds(name)
	})
}
