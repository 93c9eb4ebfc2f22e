//go:build linux && (amd64 || arm64)

package broker

import (
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/policy/allowlist"
)

// A program with no network fails at its DNS lookup, and the resolver's address
// tells the user nothing. So the broker reads the question before it fails it.

const (
	dnsPort = 53
	// askWithin is how long a socket that was connected to a name server may stay silent.
	askWithin = 5 * time.Second
)

// resolvConf is what matters here of resolv.conf(5).
type resolvConf struct {
	servers []netip.Addr
	search  []string
}

func readResolvConf() (conf resolvConf) {
	text, _ := os.ReadFile("/etc/resolv.conf")
	for line := range strings.Lines(string(text)) {
		switch words := strings.Fields(line); {
		case len(words) < 2:
		case words[0] == "search", words[0] == "domain":
			conf.search = words[1:]
		case words[0] == "nameserver":
			if addr, err := netip.ParseAddr(words[1]); err == nil {
				conf.servers = append(conf.servers, addr.Unmap().WithZone(""))
			}
		}
	}
	if conf.servers == nil { // the resolvers' own default
		conf.servers = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	}
	return conf
}

// asTyped takes off a search domain that the resolver has put on a full name.
func (conf resolvConf) asTyped(host string) string {
	for _, domain := range conf.search {
		suffix := "." + strings.ToLower(strings.TrimSuffix(domain, "."))
		if name, ok := strings.CutSuffix(host, suffix); ok && strings.Contains(name, ".") {
			return name
		}
	}
	return host
}

// overhearLookup replaces the caller's socket with one that leads to the broker alone.
func (h *socketHandler) overhearLookup(s socket, number int, conf resolvConf) error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "lookup"), pair[1]
	h.caller.Adopt(theirs)
	// If the other end is not handed over, this one sees it close.
	go func(box *sandbox) {
		// Closing it with the question unread fails the resolver's read at once.
		defer ours.Close()
		box.noteLookup(peek(ours), conf)
	}(h.judge.layer.innermost())
	if err := unix.SetNonblock(theirs, !mayBlock(s.fd)); err != nil {
		return err
	}
	return h.caller.ReplaceFD(number, theirs)
}

// deniedNameServer reports a denied datagram to one of the machine's name servers.
func (h *socketHandler) deniedNameServer(q policy.Request) (conf resolvConf, ok bool) {
	if q.Port != dnsPort || h.judge.decide(q).Allowed {
		return conf, false
	}
	conf = readResolvConf()
	return conf, slices.Contains(conf.servers, q.Addr)
}

// peek waits for a message, and leaves it in the socket.
func peek(socket *os.File) []byte {
	raw, err := socket.SyscallConn()
	if err != nil || socket.SetReadDeadline(time.Now().Add(askWithin)) != nil {
		return nil
	}
	message, n := make([]byte, 512), 0
	_ = raw.Read(func(fd uintptr) bool {
		n, _, err = unix.Recvfrom(int(fd), message, unix.MSG_PEEK)
		return err != unix.EAGAIN
	})
	return message[:max(n, 0)]
}

// askedHost returns the name in a DNS query for an address.
func askedHost(query []byte) (string, bool) {
	var p dnsmessage.Parser
	if _, err := p.Start(query); err != nil {
		return "", false
	}
	q, err := p.Question()
	if err != nil || (q.Type != dnsmessage.TypeA && q.Type != dnsmessage.TypeAAAA) {
		return "", false
	}
	host, err := allowlist.ParseHost(strings.TrimSuffix(q.Name.String(), "."))
	return host, err == nil
}

// isOwnName reports the machine's name, which many programs look up and do well without.
func isOwnName(host string) bool {
	own, _ := os.Hostname()
	return strings.HasPrefix(host+".", strings.ToLower(own)+".")
}

// noteLookup reports the connection that the lookup was most likely for.
func (s *sandbox) noteLookup(query []byte, conf resolvConf) {
	if host, ok := askedHost(query); ok && !isOwnName(host) {
		s.tell(policy.Request{Op: policy.LookUp, Host: conf.asTyped(host), Port: 443})
	}
}
