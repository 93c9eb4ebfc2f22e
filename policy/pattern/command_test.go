package pattern

import (
	"strings"
	"testing"
)

func TestWhatACommandLineShows(t *testing.T) {
	for line, want := range map[string]bool{
		"env|A=b c|zap": true, "env|-u|X|zap": true, "timeout|-s|KILL|5|/bin/zap": true, "timeout|5|bash|-o|pipefail|-c|true; zap": true,
		"sh|-c|echo a & xargs -I {} zap {}": true, "sh|-c|command zap": true, "sh|-c|A=b zap": true,
		"env|echo|fix (zap) thing": false, "timeout|5|grep|zap": false, "echo|zap": false, "env||": false, "|": false,
		"sh|-c|command -v zap": false, "sh|-c|A=/x/zapper true": false,
	} {
		if _, got := MatchCommandLine([]string{"zap*"}, strings.Split(line, "|")); got != want {
			t.Errorf("%q: got %v", line, got)
		}
	}
}
