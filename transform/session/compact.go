package session

import (
	"bytes"
	"fmt"
)

const (
	escape = 0x1b
	bell   = 0x07
	// maxLine is the length past which a line goes on in pieces, so that memory stays flat.
	maxLine = 64 << 10
)

// inSequence says which part of a terminal's escape sequence is being read.
type inSequence uint8

const (
	inText inSequence = iota
	afterEscape
	inControl // ESC [, up to a final letter
	inString  // ESC ], up to a bell or the next escape
)

// compactor turns what was written for a terminal into plain lines. It drops
// text only where later text replaces it on the same line, so the end of a
// stream, where a failure is told, always stays.
type compactor struct {
	to   *ends
	read int64

	state inSequence
	// column is the parameter of the control sequence so far, and held the body of a string.
	column int
	held   []byte

	line []byte
	// rewound is set while the cursor is back at the start of line, and erased
	// if the line has been wiped there.
	rewound, erased bool
	// midLine is set if line's start has been passed on already.
	midLine bool

	// overwritten counts the texts that a bare carriage return has ended. They may be rows of data.
	overwritten int

	last    []byte
	repeats int
}

func (c *compactor) Write(p []byte) (int, error) {
	c.read += int64(len(p))
	for _, b := range p {
		if c.state == inText || !c.sequence(b) {
			c.text(b)
		}
	}
	return len(p), nil
}

// sequence reports whether b belongs to the escape sequence. None spans lines,
// so a broken one cannot swallow what follows.
func (c *compactor) sequence(b byte) bool {
	state := c.state
	c.state = inText
	switch {
	case state == inString && (b == bell || b == escape):
		return b == bell
	case state == inString && b != '\n' && len(c.held) < maxLine:
		c.state, c.held = inString, append(c.held, b)
	case state == inString:
		c.release()
		return false
	case b < ' ' || b > '~':
		return false
	case state == afterEscape && b == '[':
		c.state, c.column = inControl, 0
	case state == afterEscape && b == ']':
		c.state, c.held = inString, c.held[:0]
	case state == afterEscape && b < '0', state == inControl && b < '@':
		if c.state = state; b >= '0' && b <= '9' {
			c.column = min(c.column*10+int(b-'0'), maxLine)
		}
	case state == inControl && b == 'G' && c.column <= 1:
		c.rewound = true
	case state == inControl && b == 'K' && (c.rewound || c.column == 2):
		c.rewound, c.erased = true, true
	}
	return true
}

// release makes text of a string that was never closed.
func (c *compactor) release() {
	for _, b := range c.held {
		c.text(b)
	}
}

func (c *compactor) text(b byte) {
	switch b {
	case escape:
		c.state = afterEscape
	case '\r':
		c.rewound = true
	case bell:
	case '\b':
		// Spinners back over one character of ASCII.
		if n := len(c.line); n > 0 && c.line[n-1] < 0x80 && !c.rewound {
			c.line = c.line[:n-1]
		}
	case '\n':
		if c.erased {
			c.line = c.line[:0]
		}
		c.line = append(c.line, b)
		c.pass()
	default:
		if c.rewound {
			if !c.erased && len(c.line) > 0 {
				c.overwritten++
			}
			c.line, c.rewound, c.erased = c.line[:0], false, false
		}
		if c.line = append(c.line, b); len(c.line) >= maxLine {
			c.pass()
		}
	}
}

// pass hands on the line, or a piece of one.
func (c *compactor) pass() {
	if c.overwritten > 0 {
		c.countRepeats()
		_, _ = fmt.Fprintf(c.to, "[sbx: %d overwritten by the next line]\n", c.overwritten)
		c.overwritten, c.last = 0, c.last[:0]
	}
	ended := bytes.HasSuffix(c.line, []byte{'\n'})
	if whole := ended && !c.midLine; whole && bytes.Equal(c.line, c.last) {
		c.repeats++
	} else {
		c.countRepeats()
		_, _ = c.to.Write(c.line) // it cannot fail
		if c.last = c.last[:0]; whole {
			c.last = append(c.last, c.line...)
		}
	}
	c.line, c.rewound, c.erased, c.midLine = c.line[:0], false, false, !ended
}

func (c *compactor) countRepeats() {
	if c.repeats == 0 {
		return
	}
	count := fmt.Appendf(nil, "[sbx: the line above, %d times in all]\n", c.repeats+1)
	if c.repeats*len(c.last) <= len(count) {
		count = bytes.Repeat(c.last, c.repeats)
	}
	_, _ = c.to.Write(count)
	c.repeats = 0
}

// flush keeps even a last line that was wiped: it shows how far a command got.
func (c *compactor) flush() {
	if c.state == inString {
		c.release()
	}
	c.pass()
}
