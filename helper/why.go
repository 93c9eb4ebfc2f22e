package helper

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sbx/sbx/policy"
)

// Verdict is what a policy says about one act.
type Verdict struct {
	Allowed bool `json:"allowed"`
	// Denial describes the act, allowed or not.
	Denial
	// Rule words the path rule that decided, if one did.
	Rule string `json:"rule,omitempty"`
	// Flag and Entry are the setting that decided. Flag is empty for a default.
	Flag  string `json:"flag,omitempty"`
	Entry string `json:"entry,omitempty"`
	// Workspace is the workspace's real path.
	Workspace string `json:"workspace,omitempty"`
}

// Why judges an act as a run with the environment env would, and does nothing.
// action is read, write or connect. A relative path is taken from the current folder.
func Why(p policy.Policy, workspace string, env []string, action, target string) (Verdict, error) {
	workspace, err := Absolute(workspace)
	if err != nil {
		return Verdict{}, err
	}
	j := &job{policy: p, workspace: workspace, env: p.HelperEnv(env), argv: []string{target}}
	j.dir, _ = Absolute(".") // only hints use it
	q, err := j.request(action, target)
	if err != nil {
		return Verdict{}, err
	}
	v := Verdict{Action: q.Verb(), Target: q.Target()}
	if !p.Confines() {
		v.Allowed, v.Reason, v.Flag = true, "the policy is "+string(p.Name()), "--policy"
		return v, p.Validate()
	}
	r, err := j.imagine(p)
	if err != nil {
		return v, err
	}
	if d, ok := besidePolicy(q); ok {
		v.Allowed, v.Reason, v.Workspace = d.Allowed, d.Why, r.Workspace
		return v, nil
	}
	d := r.Decide(q)
	if q.Op == policy.Mkdir && d.Allowed && d.Rule != nil && !policy.Within(q.Path, d.Rule.Path) {
		// On the way to a missing grant a folder can be made, but nothing written.
		d = r.Decide(policy.Request{Op: policy.Create, Path: q.Path})
	}
	// A missing folder on the way has to be made first.
	for up := q; q.Op == policy.Mkdir && !exists(path.Dir(up.Path)); {
		up.Path = path.Dir(up.Path)
		if first := r.Decide(up); !first.Allowed {
			q, d = up, first
		}
	}
	if q.Op == policy.ConnectProxy && r.OpenNetwork() {
		d = policy.Decision{Allowed: true, Why: "--net"}
	} else if q.Op == policy.ConnectProxy && len(p.ProxiedHosts()) == 0 {
		d.Why = "no network"
	}
	v.Allowed, v.Reason, v.Workspace = d.Allowed, d.Why, r.Workspace
	if !d.Allowed {
		v.Denial = j.advisor(r).Advise(q, d)
	}
	if d.Rule != nil {
		v.Rule = path.Join(d.Rule.Path, d.Rule.Glob) + " is " + [...]string{
			policy.Readable: "readable", policy.Writable: "writable", policy.Protected: "protected", policy.Hidden: "hidden",
		}[d.Rule.Effect]
	}
	v.Flag, v.Entry = j.setting(q, d)
	return v, nil
}

// besidePolicy judges what no path rule does: the standard streams, and the
// entries of /proc that the kernel shows only to a process's tracers.
func besidePolicy(q policy.Request) (_ policy.Decision, ok bool) {
	if isStream(q.Path) {
		return policy.Decision{Allowed: true, Why: "a standard stream, as it was opened"}, true
	}
	rest, inProc := strings.CutPrefix(q.Path, "/proc/")
	top, _, _ := strings.Cut(rest, "/")
	pid, err := strconv.Atoi(top)
	private := slices.Contains([]string{"environ", "mem", "maps", "smaps", "smaps_rollup", "numa_maps", "pagemap", "auxv", "io", "stack", "syscall"}, path.Base(rest))
	return policy.Decision{Why: "other processes' memory and environment are closed"}, inProc && err == nil && pid != os.Getpid() && private
}

func isStream(name string) bool {
	return slices.Contains([]string{"/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd/0", "/dev/fd/1", "/dev/fd/2"}, name)
}

func (j *job) request(action, target string) (q policy.Request, err error) {
	switch {
	case target == "":
		return q, fmt.Errorf("the target is empty: name what to %s", action)
	case action == "read":
		q.Op = policy.Read
	case action == "write":
		q.Op = policy.Write
	case action != "connect":
		return q, fmt.Errorf("unknown action %q: use read, write or connect", action)
	case target[0] == '@':
		return policy.Request{Op: policy.ConnectUnix, Path: target}, nil
	case strings.Contains(target, "://") || !strings.Contains(target, "/"):
		return hostRequest(target)
	default:
		q.Op = policy.ConnectUnix
	}
	if q.Op != policy.ConnectUnix && isStream(target) {
		q.Path = target // it leads to this process's stream, not the command's
		return q, nil
	}
	if home, ok := getenv(j.env, "HOME"); ok && (target == "~" || strings.HasPrefix(target, "~/")) {
		target = home + target[1:]
	}
	target, err = Absolute(target)
	q.Path = policy.RealPath(target)
	if _, missing := os.Lstat(q.Path); missing != nil && q.Op == policy.Write {
		q.Op = policy.Mkdir // of the ways to make it, the one that no rule singles out
	}
	return q, err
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
	if host, err = policy.ParseHost(strings.Trim(host, "[]")); err != nil {
		return policy.Request{}, err
	} else if host == "localhost" {
		host = "127.0.0.1"
	}
	if addr, err := netip.ParseAddr(host); err == nil && addr.IsLoopback() {
		return policy.Request{Op: policy.ConnectTCP, Addr: addr, Port: uint16(number)}, nil
	}
	return policy.Request{Op: policy.ConnectProxy, Host: host, Port: uint16(number)}, nil
}

// setting finds the flag, and the entry of its list, that a decision rests on.
func (j *job) setting(q policy.Request, d policy.Decision) (flag, entry string) {
	flag, entry, _ = strings.Cut(d.Why, " ")
	alone := func(entries []string, set func(*policy.Policy, []string)) string {
		for i, entry := range entries {
			p := j.policy
			set(&p, entries[i:i+1])
			if r, err := j.imagine(p); err == nil && r.Decide(q).Allowed {
				return entry
			}
		}
		return ""
	}
	switch {
	case d.Flag == "--policy" && d.Rule == nil:
		return d.Flag, ""
	case d.Why == "not on the allowlist":
		return "--allow-host", ""
	case !strings.HasPrefix(flag, "--"):
		return "", ""
	case flag == "--allow-port":
		return flag, strconv.Itoa(int(q.Port))
	case flag == "--allow-host":
		if entry = alone(j.policy.AllowHosts, func(p *policy.Policy, one []string) { p.AllowHosts, p.Credentials = one, nil }); entry == "" {
			return "credentials", ""
		}
	case flag == "--allow-socket":
		return flag, alone(j.policy.AllowSockets, func(p *policy.Policy, one []string) { p.AllowSockets = one })
	case d.Rule == nil || d.Rule.Source != policy.FromUser:
		return flag, ""
	}
	return flag, entry
}
