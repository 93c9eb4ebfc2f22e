package proxy

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/sbx/sbx/policy"
)

// refusal is an error whose text the client may see.
type refusal struct {
	status int
	text   string
}

func (r *refusal) Error() string { return r.text }

func refuse(status int, format string, args ...any) error {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

func denied(q policy.Request, d policy.Decision) error {
	hint := ""
	if d.Flag != "" {
		hint = " (allow with " + strings.TrimSpace(string(d.Flag)+" "+d.Value) + ")"
	}
	return refuse(http.StatusForbidden, "denied %s %s: %s%s", q.Verb(), q.Target(), d.Why, hint)
}

// noteRefusal reports a tunnel that ends here, whose client cannot be told why.
func (c *session) noteRefusal(t target, why string) {
	if c.config.Refused != nil && c.ctx.Err() == nil {
		c.config.Refused(t.request(), policy.Decision{Why: policy.TunnelRefused.With(why)})
	}
}

// statusOf blames the server for whatever is not a refusal.
func statusOf(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status
	}
	if e, ok := errors.AsType[net.Error](err); ok && e.Timeout() {
		return http.StatusGatewayTimeout
	}
	return http.StatusBadGateway
}

// answer sends err as the last response on a connection. The text is in the
// status line too, since that is all that clients show of a failed CONNECT.
func answer(w io.Writer, method string, err error) {
	text := []byte("sbx: " + err.Error())
	text = text[:min(len(text), 1024)]
	for i, b := range text {
		if b < ' ' || b > '~' {
			text[i] = '?'
		}
	}
	status, body := statusOf(err), string(text)+"\n"
	head := fmt.Sprintf("HTTP/1.1 %d %s (%s)\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n",
		status, http.StatusText(status), text, len(body))
	if method == http.MethodHead {
		body = ""
	}
	_, _ = io.WriteString(w, head+body)
}
