//go:build darwin || (linux && (amd64 || arm64))

package prompt

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/approval"
	"github.com/sbx/sbx/helper/internal/supervise"
)

// The command shares the terminal. It can read what is typed, print over what
// sbx prints, and have the terminal send text as if typed. So an answer counts
// only if the command was stopped from before the question until after it, and
// only if it holds a code that was on the screen and nowhere else.

const (
	// glanceEvery is how late the terminal notices that a question has closed, and
	// how long the command has to read a line that may be meant for it.
	glanceEvery = 100 * time.Millisecond
	// maxPause is how long the command stays stopped for a person who has left.
	maxPause = time.Minute
	// plainScreen undoes what could hide or bend text: an unfinished sequence,
	// margins, colours, another character set, no wrapping, text further down.
	plainScreen = "\x18\x1b\\\x1b[!p\x1b[0m\x1b(B\x0f\x1b[?7h\r\n\x1b[J"
)

// console is a descriptor of the controlling terminal.
type console int

// askAtTerminal returns the user's answer, unless there is no terminal or the
// question closes first. A command that is running is paused only at the user's word.
func (p *Approvers) askAtTerminal(open context.Context, r approval.Request) (_ approval.Answer, ok bool) {
	// A program that captures sbx's output is using the terminal itself.
	if _, err := unix.IoctlGetTermios(int(p.stderr.Fd()), getTermios); err != nil {
		return approval.Answer{}, false
	}
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return approval.Answer{}, false
	}
	defer unix.Close(fd)
	c := console(fd)
	if p.pause == nil {
		return c.prompt(open, r)
	}
	for supervise.InForeground(int(c)) && open.Err() == nil {
		c.print("sbx: or press Enter to answer here, which pauses the command\r\n")
		if !c.awaitUnread(open) {
			break
		}
		resume := p.pause()
		bounded, cancel := context.WithTimeout(open, maxPause)
		answer, ok := c.prompt(bounded, r)
		cancel()
		if still := resume(); ok && (still || !answer.Approved) {
			return answer, true
		} else if ok {
			c.print("sbx: the command did not stay paused, so that answer does not count: see sbx pending in another terminal\r\n")
			break
		}
	}
	return approval.Answer{}, false
}

// print reports whether all of the text went out.
func (c console) print(text string) bool {
	for text != "" {
		n, err := unix.Write(int(c), []byte(text))
		canRetry := err == unix.EINTR || err == unix.EAGAIN && c.ready(true, time.Second)
		if err != nil && !canRetry {
			return false
		}
		text = text[max(n, 0):]
	}
	return true
}

// ready uses select, since macOS cannot poll a terminal.
func (c console) ready(toWrite bool, within time.Duration) bool {
	var read, write unix.FdSet
	if toWrite {
		write.Set(int(c))
	} else {
		read.Set(int(c))
	}
	n, _ := unix.Select(int(c)+1, &read, &write, nil, new(unix.NsecToTimeval(int64(within))))
	return n > 0
}

// awaitUnread waits for input that the command does not take.
func (c console) awaitUnread(open context.Context) bool {
	for open.Err() == nil {
		if c.ready(false, glanceEvery) {
			if time.Sleep(glanceEvery); c.ready(false, 0) && supervise.InForeground(int(c)) {
				return open.Err() == nil
			}
		}
	}
	return false
}

// prompt shows the question and takes one line.
func (c console) prompt(open context.Context, r approval.Request) (_ approval.Answer, ok bool) {
	before, err := unix.IoctlGetTermios(int(c), getTermios)
	if err != nil || !supervise.InForeground(int(c)) {
		return approval.Answer{}, false
	}
	plain := *before
	plain.Iflag, plain.Oflag, plain.Lflag = unix.ICRNL, unix.OPOST|unix.ONLCR, unix.ICANON|unix.ECHO|unix.ECHOE|unix.ECHOCTL
	plain.Cc[unix.VERASE], plain.Cc[unix.VKILL], plain.Cc[unix.VEOF] = 0x7f, 'U'-'@', 'D'-'@'
	plain.Cc[unix.VEOL] = 'C' - '@' // Ctrl-C ends the line, and so denies
	// It drops what was typed before, too.
	if unix.IoctlSetTermios(int(c), flushAndSetTermios, &plain) != nil {
		return approval.Answer{}, false
	}
	defer unix.IoctlSetTermios(int(c), flushAndSetTermios, before) //nolint:errcheck // the terminal is gone
	code := strings.ToLower(rand.Text()[:4])
	choices := fmt.Sprintf("type %s to allow it", code)
	if r.Target != "" {
		choices = fmt.Sprintf("type %s to allow it for the rest of the run, or %s once for this act alone", code, code)
	}
	if !c.print(plainScreen + "sbx: question: " + r.String() + "\nsbx: " + choices + "; anything else denies: ") {
		return approval.Answer{}, false
	}
	for line := make([]byte, 4096); open.Err() == nil; {
		if !c.ready(false, glanceEvery) {
			continue
		}
		if n, err := unix.Read(int(c), line); err != unix.EAGAIN && err != unix.EINTR {
			typed := strings.Join(strings.Fields(strings.ToLower(string(line[:max(n, 0)]))), " ")
			return approval.Answer{Approved: typed == code || typed == code+" once", ForRun: typed == code, By: "terminal"}, true
		}
	}
	c.print("\nsbx: the prompt has closed\n")
	return approval.Answer{}, false
}
