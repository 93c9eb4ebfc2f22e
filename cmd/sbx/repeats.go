package main

import (
	"fmt"
	"slices"
	"strings"
)

// singleFlags each decide much of a policy. If the last one won, whoever can add
// to a wrapper's arguments, or forgets what an alias holds, would undo the first.
var singleFlags = [...]string{"--policy", "--workspace", "--profile", "--config", "--audit"}

// refuseRepeats refuses one of singleFlags that is given two values.
func refuseRepeats(args []string) error {
	var given [len(singleFlags)]string
	for i, arg := range args {
		flag, value, joined := strings.Cut(arg, "=")
		at := slices.Index(singleFlags[:], flag)
		if at < 0 {
			continue
		}
		if !joined && i+1 < len(args) {
			value = args[i+1]
		}
		if given[at] != "" && given[at] != value {
			return fmt.Errorf("%s is given twice, as %.40q and as %.40q: keep one", flag, given[at], value)
		}
		given[at] = value
	}
	return nil
}
