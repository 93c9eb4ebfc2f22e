package main

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// The command "runs FILE" checks that an audit log is whole lines of JSON, in
// which each run goes from a start to an exit, and prints the number of runs.
func init() {
	commands["runs"] = command(1, func(ts *testscript.TestScript, args []string) {
		last := map[string]string{}
		for line := range strings.Lines(ts.ReadFile(args[0])) {
			var l struct {
				V          int
				Run, Event string
			}
			ts.Check(json.Unmarshal([]byte(line), &l))
			if l.V != 1 || last[l.Run] == "exit" || (last[l.Run] == "") != (l.Event == "start") {
				ts.Fatalf("out of place: %s", line)
			}
			last[l.Run] = l.Event
		}
		for run, event := range last {
			if event != "exit" {
				ts.Fatalf("run %s ends with %s", run, event)
			}
		}
		_, _ = fmt.Fprintln(ts.Stdout(), len(last))
	})
}
