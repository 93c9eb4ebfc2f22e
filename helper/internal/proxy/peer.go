package proxy

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"os"
	"sync"
	"time"
)

const (
	bufferSize = 16 << 10
	// A splice holds a pipe of 1 MB even while it waits, and once a user's
	// pipes add up to 64 MB Linux shrinks all new ones, in every program. So
	// only a few streams splice at a time, in turns, and only while busy.
	maxSplices = 8
	spliceTurn = 100 * time.Millisecond
	// lingerTime is how long a client may go on sending after its last answer.
	lingerTime = time.Second
	unlimited  = math.MaxInt64
)

var errHeadTooLong = errors.New("the headers are too long")

// peer is one connection of a session.
type peer struct {
	conn    net.Conn
	in      *bufio.Reader
	session *session
	// budget is how much more may be read from conn.
	budget int64
	// pending, if set, holds what came from conn and is flushed before a wait for more.
	pending *bufio.Writer
	// disown keeps the end of the session from closing conn.
	disown func() bool
}

func (c *session) newPeer(conn net.Conn) *peer {
	p := &peer{conn: conn, session: c, budget: unlimited}
	p.in = bufio.NewReaderSize(p, bufferSize)
	p.disown = context.AfterFunc(c.ctx, func() { shut(conn) })
	return p
}

// Read fills p.in, which is what others read from.
func (p *peer) Read(b []byte) (int, error) {
	if p.budget <= 0 {
		return 0, errHeadTooLong
	}
	if p.pending != nil {
		if err := p.pending.Flush(); err != nil {
			return 0, err
		}
	}
	n, err := p.conn.Read(b[:min(int64(len(b)), p.budget)])
	p.moved(int64(n))
	return n, err
}

func (p *peer) moved(n int64) {
	p.budget -= n
	if n > 0 && p.session.ctx.Err() == nil {
		p.session.idle.Reset(p.session.idleTimeout)
	}
}

// readHead runs a parser that may take only maxHeaderBytes, and only so long.
func readHead[T any](p *peer, timeout time.Duration, parse func(*bufio.Reader) (T, error)) (T, error) {
	deadline := time.Now().Add(timeout)
	p.budget = int64(maxHeaderBytes - p.in.Buffered())
	_ = p.conn.SetReadDeadline(deadline)
	head, err := parse(p.in)
	// Parsers report a line that was cut short as malformed.
	if err != nil && p.budget <= 0 {
		err = errHeadTooLong
	} else if err != nil && !time.Now().Before(deadline) {
		err = os.ErrDeadlineExceeded
	}
	p.budget = unlimited
	_ = p.conn.SetReadDeadline(time.Time{})
	return head, err
}

// copyTo passes the next n bytes to dst, each as soon as it arrives. It returns
// io.EOF if there were fewer.
func (p *peer) copyTo(dst net.Conn, n int64) error {
	for n > 0 {
		if _, err := p.in.Peek(1); err != nil {
			return err
		}
		data, _ := p.in.Peek(int(min(int64(p.in.Buffered()), n)))
		if _, err := dst.Write(data); err != nil {
			return err
		}
		_, _ = p.in.Discard(len(data))
		if n -= int64(len(data)); n > bufferSize && len(data) > bufferSize/2 {
			spliced, err := p.splice(dst, n)
			if err != nil {
				return err
			}
			n -= spliced
		}
	}
	return nil
}

// splice moves up to n bytes inside the kernel, if a turn is free. Nothing may
// be waiting in p.in.
func (p *peer) splice(dst net.Conn, n int64) (int64, error) {
	select {
	case p.session.splices <- struct{}{}:
		defer func() { <-p.session.splices }()
	default:
		return 0, nil
	}
	_ = p.conn.SetReadDeadline(time.Now().Add(spliceTurn))
	n, err := io.Copy(dst, io.LimitReader(p.conn, n))
	_ = p.conn.SetReadDeadline(time.Time{})
	p.moved(n)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = nil
	}
	return n, err
}

// join passes bytes both ways until each side has finished sending.
func join(a, b *peer) {
	pass := func(src, dst *peer) {
		// After an error the other direction may still hold an answer.
		_ = src.copyTo(dst.conn, unlimited)
		closeWrite(dst.conn)
	}
	var back sync.WaitGroup
	back.Go(func() { pass(b, a) })
	pass(a, b)
	back.Wait()
}

// hangUp closes p without the reset that unread input would cause, which could
// cost the other side its last answer.
func (p *peer) hangUp() {
	closeWrite(p.conn)
	defer time.AfterFunc(lingerTime, p.close).Stop()
	_, _ = io.Copy(io.Discard, struct{ io.Reader }{p.conn})
	p.close()
}

func (p *peer) close() {
	p.disown()
	shut(p.conn)
}

func closeWrite(conn net.Conn) {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	} else {
		shut(conn)
	}
}

// shut closes a socket, where a failure leaves nothing to be done.
func shut(c io.Closer) { _ = c.Close() }
