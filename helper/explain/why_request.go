package explain

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/allowlist"
	"github.com/sbx/sbx/policy/hostenv"
	"github.com/sbx/sbx/policy/realpath"
)

// request reads the words of sbx why, and adds the facts that the broker would see.
func request(action, target, home string) (q policy.Request, err error) {
	switch {
	case target == "":
		return q, fmt.Errorf("the target is empty: name what to %s", action)
	case action == "read":
		q.Op = policy.Read
	case action == "write":
		q.Op = policy.Write
	case action != "connect":
		return q, fmt.Errorf("unknown action %q: use read, write, connect or env", action)
	case target[0] == '@':
		return policy.Request{Op: policy.ConnectUnix, Path: target}, nil
	case strings.Contains(target, "://") || !strings.Contains(target, "/"):
		return hostRequest(target)
	default:
		q.Op = policy.ConnectUnix
	}
	if q.Op != policy.ConnectUnix && isStream(target) {
		q.Path, q.Own = target, true // it leads to this process's stream, not the command's
		return q, nil
	}
	if target, err = realpath.Absolute(hostenv.ExpandHome(target, home)); err != nil {
		return q, err
	}
	at := new(realpath.Cache).Follow(target)
	// A link such as /proc/PID/cwd is itself closed, wherever it leads.
	if i := slices.IndexFunc(at.Links, func(link string) bool { return processOf(link) == policy.Outside }); i >= 0 {
		return policy.Request{Op: policy.Read, Path: at.Links[i], Process: policy.Outside}, nil
	}
	q.Path, q.Type, q.Process = at.Path, at.Mode.Type(), processOf(at.Path)
	if q.Op == policy.Read && at.IsDir() {
		q.Process = policy.NoProcess // any process's entries can be listed
	}
	if q.Op == policy.Write && !at.Exists() {
		q.Op, q.Exclusive = policy.Create, true
	}
	return q, nil
}

// processOf takes this process for the command, since /proc/self leads here.
func processOf(p string) policy.Process {
	switch pid, _ := policy.ProcEntry(p); pid {
	case 0:
		return policy.NoProcess
	case os.Getpid():
		return policy.Inside
	}
	return policy.Outside
}

func isStream(name string) bool {
	return slices.Contains([]string{"/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd/0", "/dev/fd/1", "/dev/fd/2"}, name)
}

// hostRequest reads HOST, HOST:PORT or a URL. Clients reach loopback without the proxy.
func hostRequest(target string) (policy.Request, error) {
	host, port := target, "443"
	if scheme, rest, isURL := strings.Cut(target, "://"); isURL {
		host = rest[:strings.IndexAny(rest+"/", "/?#")]
		host = host[strings.LastIndexByte(host, '@')+1:]
		port = map[string]string{"http": "80", "ws": "80", "https": "443", "wss": "443", "ssh": "22"}[scheme]
	}
	if h, p, err := net.SplitHostPort(host); err == nil {
		host, port = h, p
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return policy.Request{}, fmt.Errorf("%q has no valid port: write HOST:PORT", host)
	}
	if host, err = allowlist.ParseHost(strings.Trim(host, "[]")); err != nil {
		return policy.Request{}, err
	} else if host == "localhost" {
		host = "127.0.0.1"
	}
	if addr, err := netip.ParseAddr(host); err == nil && addr.IsLoopback() {
		return policy.Request{Op: policy.ConnectTCP, Addr: addr, Port: uint16(number)}, nil
	}
	return policy.Request{Op: policy.ConnectProxy, Host: host, Port: uint16(number)}, nil
}
