package proxy

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// Messages are parsed by net/http and framed anew here, so that the next reader
// cannot see their ends elsewhere. Its own writers would add headers, respell
// paths, and hold bodies in a buffer.

// hopByHop are the headers that speak of one connection alone.
const hopByHop = "Connection Proxy-Connection Keep-Alive Proxy-Authorization Proxy-Authenticate Proxy-Authentication-Info Transfer-Encoding Upgrade"

func tokens(header http.Header, name string) []string {
	return strings.Fields(strings.ToLower(strings.ReplaceAll(strings.Join(header[name], " "), ",", " ")))
}

func endToEnd(header http.Header) http.Header {
	kept := maps.Clone(header)
	for _, name := range append(tokens(header, "Connection"), strings.Fields(hopByHop)...) {
		kept.Del(name)
	}
	return kept
}

// upgradeOf returns the protocol that req asks to switch to, if it may.
func upgradeOf(req *http.Request) string {
	// These go on with further requests, to any host. Offering them is optional.
	moreHTTP := func(p string) bool {
		return strings.HasPrefix(p, "h2") || strings.HasPrefix(p, "http") || strings.HasPrefix(p, "tls")
	}
	if !slices.Contains(tokens(req.Header, "Connection"), "upgrade") || slices.ContainsFunc(tokens(req.Header, "Upgrade"), moreHTTP) {
		return ""
	}
	return req.Header.Get("Upgrade")
}

// send passes req on, with its body, which is still to be read from client.
func (u *upstream) send(req *http.Request, client *peer, upgrade string) error {
	host := strings.TrimSuffix(u.target.String(), ":80")
	// The path keeps the client's spelling, which may be signed.
	rest := req.RequestURI[len("http://"):]
	path := "/" + strings.TrimPrefix(rest[strings.IndexAny(rest+"/", "/?"):], "/")

	header := endToEnd(req.Header)
	if u.hop != nil {
		path = "http://" + host + path
		u.hop.authorize(header)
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
		return copyChunks(u.conn, req.Body, &req.Trailer)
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
		body = func() error { return copyChunks(dst, resp.Body, &resp.Trailer) }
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

// copyChunks sends body in chunks as it comes, then the trailer, which is set
// once body has ended. A body that breaks off gets no last chunk.
func copyChunks(dst net.Conn, body io.Reader, trailer *http.Header) error {
	buf := make([]byte, bufferSize)
	for {
		n, err := body.Read(buf)
		if n > 0 {
			chunk := net.Buffers{fmt.Appendf(nil, "%x\r\n", n), buf[:n], []byte("\r\n")}
			if _, err := chunk.WriteTo(dst); err != nil {
				return err
			}
		}
		switch {
		case err == io.EOF:
			trailer.Del("Host")
			return writeHead(dst, "0", endToEnd(*trailer))
		case err != nil:
			return err
		case n == len(buf) && n < maxChunk:
			buf = make([]byte, 2*n)
		}
	}
}

// maxChunk is what the buffer of a busy chunked body grows to.
const maxChunk = 128 << 10
