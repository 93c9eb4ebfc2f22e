package toolconfig

import (
	"cmp"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/sbx/sbx/policy/allowlist"
)

// A secret's owner comes from the user's own files alone. A project's could name any host.

// secureServer returns the host of a URL, if requests to it pass through the proxy inside TLS.
func secureServer(server string) (host string, port uint16, ok bool) {
	u, err := url.Parse(strings.TrimPrefix(server, "sparse+"))
	if err != nil || u.Scheme != "https" {
		return "", 0, false
	}
	host, err = allowlist.ParseHost(u.Hostname())
	number, portErr := strconv.ParseUint(cmp.Or(u.Port(), "443"), 10, 16)
	addr, _ := netip.ParseAddr(host)
	skipsProxy := host == "localhost" || addr.IsLoopback()
	return host, uint16(number), err == nil && portErr == nil && !skipsProxy
}

// npmOwner reads //HOST/PATH/:NAME. Old files have a login with no host, for their one registry.
func npmOwner(_ *stripper, n *node) string {
	server, _, _ := strings.CutLast(n.key, ":")
	if !strings.HasPrefix(n.key, "//") {
		return n.root().get("registry")
	}
	for other := range n.root().all {
		if strings.HasPrefix(other.value+"/", "http:"+server[:2+strings.IndexByte(server[2:]+"/", '/')]+"/") {
			return "" // the proxy sends no secret in the clear
		}
	}
	return "https:" + server
}

// nearestURL takes the URL beside a secret, or the one that its group or one above is named after.
func nearestURL(_ *stripper, n *node) string {
	for group := n.parent; group != nil; group = group.parent {
		if server := firstOf(group, "url", "npmRegistryServer"); server != "" {
			return server
		} else if strings.HasPrefix(group.key, "//") {
			return "https:" + group.key
		} else if strings.Contains(group.key, "://") {
			return group.key
		}
	}
	return ""
}

// cargoOwner finds the index of [registries.NAME]. The token under [registry] only publishes.
func cargoOwner(s *stripper, n *node) string {
	if !n.is("registries/*/token") {
		return ""
	}
	name := n.parent.key
	return cmp.Or(s.originals[cargoOldConfig].get("registries", name, "index"), s.originals[cargoConfig].get("registries", name, "index"))
}

// mavenOwner finds the mirror or repository that has the id of the <server>.
func mavenOwner(_ *stripper, n *node) string {
	if n.key == "password" && strings.HasPrefix(n.value, "{") {
		return "" // it is encrypted, with a key that stays hidden
	}
	for n != nil && n.key != "server" {
		n = n.parent
	}
	if n == nil {
		return ""
	}
	for other := range n.root().all {
		if other.is("mirror repository pluginRepository") && other.get("id") == n.get("id") {
			return other.get("url")
		}
	}
	return ""
}

// gradleOwner pairs NAMEPassword with NAMEUrl. Gradle itself has repositories in build scripts alone.
func gradleOwner(_ *stripper, n *node) string {
	for _, secret := range []string{"password", "token", "username", "user"} {
		if name, ok := strings.CutSuffix(strings.ToLower(n.key), secret); ok && name != "" {
			return firstOf(n.parent, name+"url", name+"contextUrl")
		}
	}
	return ""
}

// nugetOwner finds the source that the element above the <add> is named after.
func nugetOwner(_ *stripper, n *node) string {
	if !n.is("packageSourceCredentials/*/add/* !Password") { // that one is encrypted
		return ""
	}
	name := strings.ReplaceAll(n.parent.parent.key, "_x0020_", " ")
	for other := range n.root().all {
		if other.is("packageSources/add") && strings.EqualFold(other.get("key"), name) {
			return other.get("value")
		}
	}
	return ""
}
