//go:build linux && (amd64 || arm64)

package history

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"os/signal"

	"golang.org/x/sys/unix"
)

// screen is where output goes.
type screen struct {
	io.Writer
	// width is 0 if it is no terminal.
	width              int
	isTerminal, colour bool
}

// page has write print to standard output: on a terminal by way of $PAGER, or else less.
func page(write func(screen)) error {
	var s screen
	if size, err := unix.IoctlGetWinsize(unix.Stdout, unix.TIOCGWINSZ); err == nil {
		s.isTerminal, s.width = true, int(size.Col)
		s.colour = os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	}
	to := func(out io.Writer) error {
		buffered := bufio.NewWriter(out)
		s.Writer = buffered
		write(s)
		return buffered.Flush()
	}
	pager := pagerCommand()
	if !s.isTerminal || pager == nil {
		return to(os.Stdout)
	}
	in, err := pager.StdinPipe()
	if err != nil || pager.Start() != nil {
		return to(os.Stdout)
	}
	signal.Ignore(os.Interrupt) // it is meant for the pager, which has the terminal until it ends
	_ = to(in)                  // the user may leave before the end
	_ = in.Close()
	_ = pager.Wait()
	return nil
}

// pagerCommand returns nil if there is none.
func pagerCommand() *exec.Cmd {
	pager := exec.Command("less")
	if text, isSet := os.LookupEnv("PAGER"); isSet && text == "" {
		return nil
	} else if isSet {
		pager = exec.Command("/bin/sh", "-c", text)
	}
	// Pass colours on, and end at once if all fits the screen: see less(1). A variable that is set comes later, and wins.
	pager.Env = append([]string{"LESS=FRX"}, os.Environ()...)
	pager.Stdout, pager.Stderr = os.Stdout, os.Stderr
	return pager
}
