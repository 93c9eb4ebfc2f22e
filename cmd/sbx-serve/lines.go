package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// The SDK ends a session at the first message that it cannot read. So it gets only
// the lines that it can, and the others are answered here, as section 5.1 of
// JSON-RPC 2.0 has it.

const (
	maxMessage = mcp.DefaultMaxLineLength
	// maxOutline is room for a message's id, method and version.
	maxOutline = 4 << 10
)

// newTransport serves the messages of in, one to a line.
func newTransport(in io.Reader, out io.Writer) mcp.Transport {
	replies := &sharedWriter{out: out}
	checked, pass := io.Pipe()
	go func() { _ = pass.CloseWithError(screen(bufio.NewReader(in), pass, replies)) }()
	return &mcp.IOTransport{Reader: checked, Writer: replies, MaxLineLength: -1}
}

// sharedWriter keeps each write whole. The SDK writes a message at a time.
type sharedWriter struct {
	mu  sync.Mutex
	out io.Writer
}

func (w *sharedWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.out.Write(p)
}

func (*sharedWriter) Close() error { return nil }

// screen passes the good lines on and answers the bad ones, until a stream ends.
func screen(in *bufio.Reader, pass, replies io.Writer) error {
	for {
		line, top, readErr := readLine(in)
		var err error
		switch fault := faultOf(line); {
		case len(line) == 0:
		case fault == nil:
			_, err = pass.Write(append(line, '\n'))
		default:
			err = json.NewEncoder(replies).Encode(map[string]any{"jsonrpc": "2.0", "id": top.requestID(), "error": fault})
		}
		if err = cmp.Or(err, readErr); err != nil {
			return err
		}
	}
}

// readLine reads a whole line, and keeps little more of it than maxMessage.
func readLine(in *bufio.Reader) (line []byte, top outline, err error) {
	for err = bufio.ErrBufferFull; err == bufio.ErrBufferFull; {
		var part []byte
		part, err = in.ReadSlice('\n')
		if top.add(part); len(line) <= maxMessage {
			line = append(line, part...)
		}
	}
	if len(line) <= maxMessage {
		line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff")))
	}
	return line, top, err
}

func faultOf(line []byte) *jsonrpc.Error {
	invalid := func(why string) *jsonrpc.Error { return &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: why} }
	switch {
	case len(line) > maxMessage:
		return invalid(fmt.Sprintf("the message is over %d MiB: send a large file in parts, and join them with a command", maxMessage>>20))
	case !json.Valid(line):
		return &jsonrpc.Error{Code: jsonrpc.CodeParseError, Message: "the line is not JSON: send one whole message on each line"}
	case line[0] != '{':
		return invalid("the message is not an object: send one at a time, not a batch")
	}
	if _, err := jsonrpc.DecodeMessage(line); err != nil {
		return invalid(fmt.Sprintf("the message is not JSON-RPC 2.0: %.200s", err))
	}
	return nil
}

// outline is a message with the objects and arrays inside it emptied. It finds the id
// of one that is too large to keep, where that may come last.
type outline struct {
	text              []byte
	depth             int
	inString, escaped bool
}

func (o *outline) add(part []byte) {
	for _, c := range part {
		before := o.depth
		switch {
		case o.escaped:
			o.escaped = false
		case o.inString:
			o.inString, o.escaped = c != '"', c == '\\'
		case c == '"':
			o.inString = true
		case c == '{', c == '[':
			o.depth++
		case c == '}', c == ']':
			o.depth--
		}
		if min(before, o.depth) <= 1 && len(o.text) < maxOutline {
			o.text = append(o.text, c)
		}
	}
}

// requestID returns nil unless the message is a request with an id. A client would
// take the id of its own response for that of one of its requests.
func (o *outline) requestID() any {
	var top struct {
		ID     json.RawMessage `json:"id"`
		Method any             `json:"method"`
	}
	if json.Unmarshal(o.text, &top) != nil || top.Method == nil || bytes.IndexAny(top.ID, `"-0123456789`) != 0 {
		return nil
	}
	return top.ID
}
