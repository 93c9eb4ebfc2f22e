package session

import (
	"fmt"
	"io"
	"unicode/utf8"
)

// DefaultMaxOutput is how much of each stream is kept, in bytes.
const DefaultMaxOutput = 1 << 20

// output is one stream of a command. It is compacted before it is cut, so that
// redraws do not use up the room.
type output struct {
	io.Writer
	kept    ends
	compact *compactor
}

func newOutput(limit int, compact bool) *output {
	o := &output{kept: ends{headSize: limit / 2, tailSize: limit - limit/2}}
	if o.Writer = &o.kept; compact {
		o.compact = &compactor{to: &o.kept}
		o.Writer = o.compact
	}
	return o
}

// finish returns the text, and tells r what is missing from it.
func (o *output) finish(r *Result) string {
	if o.compact != nil {
		o.compact.flush()
		r.SavedBytes += max(o.compact.read-o.kept.total, 0) // a marker can be longer than what it stands for
	}
	text, cut := o.kept.text()
	r.Truncated = r.Truncated || cut
	return text
}

// ends keeps the head and the tail of a stream.
type ends struct {
	headSize, tailSize int
	// tail grows to twice its size before its older half is dropped.
	head, tail []byte
	total      int64
}

func (e *ends) Write(p []byte) (int, error) {
	e.total += int64(len(p))
	first := min(len(p), e.headSize-len(e.head))
	e.head = append(e.head, p[:first]...)
	rest := p[max(first, len(p)-e.tailSize):]
	if len(e.tail)+len(rest)-e.tailSize > e.tailSize {
		e.tail = e.tail[:copy(e.tail, e.tail[len(e.tail)-(e.tailSize-len(rest)):])]
	}
	e.tail = append(e.tail, rest...)
	return len(p), nil
}

func (e *ends) text() (_ string, cut bool) {
	head, tail := e.head, e.tail[max(len(e.tail)-e.tailSize, 0):]
	if int64(len(head)+len(tail)) == e.total {
		return string(head) + string(tail), false
	}
	// Neither cut may split a character.
	for i := len(head) - 1; i >= max(len(head)-utf8.UTFMax, 0); i-- {
		if utf8.RuneStart(head[i]) {
			if !utf8.FullRune(head[i:]) {
				head = head[:i]
			}
			break
		}
	}
	for i := 1; i < utf8.UTFMax && len(tail) > 0 && !utf8.RuneStart(tail[0]); i++ {
		tail = tail[1:]
	}
	return fmt.Sprintf("%s\n[sbx: %d bytes left out]\n%s", head, e.total-int64(len(head)+len(tail)), tail), true
}
