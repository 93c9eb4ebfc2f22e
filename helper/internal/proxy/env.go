package proxy

import (
	"slices"
	"strconv"
	"strings"

	"github.com/sbx/sbx/policy/hostenv"
)

const (
	proxyURL = "http://127.0.0.1:PORT"
	// ownServers holds only what every client can parse: no range, and no brackets.
	ownServers = "localhost,127.0.0.1,::1,0.0.0.0"
)

// variables point clients at the proxy. Each replaces its namesakes in any
// case, and one with no value only removes them. PORT stands for the port.
var variables = []struct {
	names, value string
	// appended keeps the old value in front, where later options win.
	appended bool
	why      string
}{
	{names: "http_proxy HTTP_PROXY https_proxy HTTPS_PROXY", value: proxyURL,
		why: "curl reads only the lower-case http_proxy, and some clients only the upper case"},
	{names: "all_proxy ALL_PROXY", value: proxyURL,
		why: "other protocols; pip fails on a SOCKS URL here"},
	{names: "no_proxy NO_PROXY", value: ownServers,
		why: "the command's own servers are reached directly, and nothing else can be"},
	{names: "NODE_USE_ENV_PROXY", value: "1",
		why: "Node's fetch and http ignore the others without it"},
	{names: "YARN_HTTP_PROXY YARN_HTTPS_PROXY", value: proxyURL,
		why: "Yarn 2 and later read only their own settings"},
	{names: "npm_config_proxy npm_config_http_proxy npm_config_https_proxy npm_config_noproxy npm_config_no_proxy " +
		"YARN_PROXY PIP_PROXY CARGO_HTTP_PROXY ftp_proxy grpc_proxy",
		why: "these would win, and name a proxy that is out of reach"},
	{names: "JAVA_TOOL_OPTIONS", appended: true,
		value: "-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort=PORT -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort=PORT " +
			"-Dhttp.nonProxyHosts=localhost|127.*|[::1]|0.0.0.0",
		why: "Java reads only system properties"},
	{names: "JAVA_TOOL_OPTIONS", appended: true,
		value: "-Daether.connector.http.useSystemProperties=true -Daether.transport.apache.useSystemProperties=true",
		why:   "Maven 3.9 and 4 ignore those properties unless told"},
}

// Env returns a copy of env in which clients find the proxy at 127.0.0.1:port.
func Env(env []string, port uint16) []string {
	env = slices.Clone(env)
	for _, v := range variables {
		names, value := strings.Fields(v.names), strings.ReplaceAll(v.value, "PORT", strconv.Itoa(int(port)))
		if old := hostenv.Env(env).Get(names[0]); v.appended && old != "" {
			value = old + " " + value
		}
		env = slices.DeleteFunc(env, func(entry string) bool {
			set, _, _ := strings.Cut(entry, "=")
			return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, set) })
		})
		for _, name := range names {
			if value != "" {
				env = append(env, name+"="+value)
			}
		}
	}
	return env
}
