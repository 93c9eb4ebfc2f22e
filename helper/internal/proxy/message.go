package proxy

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/textproto"
	"slices"
	"strconv"
	"strings"
)

// Heads are parsed by net/http. Messages are framed anew here, so that the next
// reader cannot see their ends elsewhere: the writers of net/http would add
// headers, respell paths, and hold bodies in a buffer.

// hopByHop are the headers that speak of one connection alone.
const hopByHop = "Connection Proxy-Connection Keep-Alive Proxy-Authorization Proxy-Authenticate " +
	"Proxy-Authentication-Info Transfer-Encoding Upgrade"

func tokens(header http.Header, name string) []string {
	return strings.Fields(strings.ToLower(strings.ReplaceAll(strings.Join(header[name], " "), ",", " ")))
}

func endToEnd(header http.Header) http.Header {
	forwarded := maps.Clone(header)
	for _, name := range append(tokens(header, "Connection"), strings.Fields(hopByHop)...) {
		forwarded.Del(name)
	}
	return forwarded
}

// upgradeOf returns the protocol that req asks to switch to, if it may.
func upgradeOf(req *http.Request) string {
	// These go on with further requests, to any host. Offering them is optional.
	moreHTTP := func(p string) bool {
		return strings.HasPrefix(p, "h2") || strings.HasPrefix(p, "http") || strings.HasPrefix(p, "tls")
	}
	if !slices.Contains(tokens(req.Header, "Connection"), "upgrade") ||
		slices.ContainsFunc(tokens(req.Header, "Upgrade"), moreHTTP) {
		return ""
	}
	return req.Header.Get("Upgrade")
}

// send passes req on, with its body, which is still to be read from client.
func (u *upstream) send(req *http.Request, client *peer, upgrade string) error {
	// The path keeps the client's spelling, which may be signed.
	host, path := strings.TrimSuffix(u.target.String(), ":443"), req.RequestURI
	if req.URL.IsAbs() {
		rest := path[len("http://"):]
		host = strings.TrimSuffix(u.target.String(), ":80")
		path = "/" + strings.TrimPrefix(rest[strings.IndexAny(rest+"/", "/?"):], "/")
	}

	header := endToEnd(req.Header)
	if u.via != nil {
		path = "http://" + host + path
		u.via.authorize(header)
	}
	if upgrade != "" {
		header.Set("Connection", "Upgrade")
		header.Set("Upgrade", upgrade)
	} else if req.Close {
		header.Set("Connection", "close")
	}
	if req.ContentLength < 0 {
		declareChunked(header, req.Trailer)
	} else if req.Header["Content-Length"] != nil {
		header.Set("Content-Length", strconv.FormatInt(req.ContentLength, 10))
	}
	if err := writeHead(u.conn, req.Method+" "+path+" HTTP/1.1\r\nHost: "+host, header); err != nil {
		return err
	}
	if req.ContentLength < 0 {
		return client.copyChunks(u.conn)
	}
	return client.copyTo(u.conn, req.ContentLength)
}

// relay passes resp on, and reports whether both connections can be used again.
func (c *session) relay(up *upstream, req *http.Request, resp *http.Response) bool {
	header, dst := endToEnd(resp.Header), c.client.conn
	again := !req.Close && !resp.Close && req.ProtoAtLeast(1, 1)
	var body func() error
	switch {
	case resp.Body == http.NoBody:
		if length := resp.Header["Content-Length"]; length != nil {
			header["Content-Length"] = length
		}
		body = func() error { return nil }
	case resp.ContentLength >= 0:
		header.Set("Content-Length", strconv.FormatInt(resp.ContentLength, 10))
		body = func() error { return up.copyTo(dst, resp.ContentLength) }
	case resp.TransferEncoding == nil:
		again = false
		body = func() error { return up.copyTo(dst, unlimited) }
	case req.ProtoAtLeast(1, 1):
		declareChunked(header, resp.Trailer)
		body = func() error { return up.copyChunks(dst) }
	default:
		body = func() error {
			_, err := io.Copy(dst, resp.Body)
			return err
		}
	}
	if !again {
		header.Set("Connection", "close")
	}
	return writeHead(dst, statusLine(resp), header) == nil && body() == nil && again
}

func statusLine(resp *http.Response) string {
	_, reason, _ := strings.Cut(resp.Status, " ")
	return "HTTP/1.1 " + strconv.Itoa(resp.StatusCode) + " " + reason
}

func writeHead(w io.Writer, start string, header http.Header) error {
	head := bytes.NewBufferString(start + "\r\n")
	_ = header.Write(head)
	head.WriteString("\r\n")
	_, err := head.WriteTo(w)
	return err
}

func declareChunked(header, trailer http.Header) {
	header.Set("Transfer-Encoding", "chunked")
	if len(trailer) > 0 {
		header.Set("Trailer", strings.Join(slices.Sorted(maps.Keys(trailer)), ", "))
	}
}

// copyChunks passes on a chunked body and its trailer. One that breaks off gets
// no last chunk. The decoder of net/http would wait for each chunk to end, and
// rule out splicing.
func (p *peer) copyChunks(dst net.Conn) error {
	out := bufio.NewWriterSize(dst, bufferSize)
	p.pending = out
	defer func() { p.pending = nil }()
	for {
		line, err := p.in.ReadSlice('\n')
		if err != nil {
			return err
		}
		digits, _, _ := bytes.Cut(line, []byte(";"))
		size, err := strconv.ParseUint(string(bytes.TrimSpace(digits)), 16, 63)
		if err != nil {
			return err
		}
		if size == 0 {
			break
		}
		_, _ = out.Write(append(strconv.AppendUint(out.AvailableBuffer(), size, 16), "\r\n"...))
		if size <= uint64(p.in.Buffered()) {
			data, _ := p.in.Peek(int(size))
			_, err = out.Write(data)
			_, _ = p.in.Discard(len(data))
		} else if err = out.Flush(); err == nil {
			err = p.copyTo(dst, int64(size))
		}
		if err != nil {
			return err
		}
		if end, err := p.in.ReadSlice('\n'); string(end) != "\r\n" {
			return cmp.Or(err, errors.New("a chunk is longer than its size"))
		}
		_, _ = out.WriteString("\r\n")
	}
	trailer, err := readHead(p, p.session.idleTimeout, func(in *bufio.Reader) (textproto.MIMEHeader, error) {
		return textproto.NewReader(in).ReadMIMEHeader()
	})
	if err != nil {
		return err
	}
	trailer.Del("Host")
	p.session.within.redact("", http.Header(trailer))
	return cmp.Or(writeHead(out, "0", endToEnd(http.Header(trailer))), out.Flush())
}
