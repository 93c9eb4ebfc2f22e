package helper

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"
)

// Capture is Run with the command's output going to the writers. Questions still go to stderr.
func Capture(args, env []string, stdout, stderr io.Writer) Outcome {
	j, err := parseArgs(args)
	if err == nil && j.asks() {
		var voice *os.File
		voice, err = keepStderr()
		j.people = newPeople(voice)
	}
	var streams sync.WaitGroup
	defer streams.Wait()
	for stream, w := range map[*os.File]io.Writer{os.Stdout: stdout, os.Stderr: stderr} {
		output, restore, err := divert(stream)
		if err != nil {
			return refused(fmt.Errorf("capture the output: %w", err))
		}
		streams.Go(func() { drain(w, output) })
		defer func() {
			restore()
			_ = output.SetReadDeadline(time.Now().Add(drainFor))
		}()
	}
	return j.enter(env, err)
}
