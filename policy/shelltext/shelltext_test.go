//go:build unix

package shelltext_test

import (
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/sbx/sbx/helper/sbxtest"
	"github.com/sbx/sbx/policy/shelltext"
)

func TestQuoteSurvivesRealShells(t *testing.T) {
	pieces := strings.Split("' '' \\ \\\\ \" $x $(x) `x` ! !! * ? [a] {a,b} ~ = =ls # ; & | < > ( ) % ^ - a @ + , : é \xff \n \t \r \x01 \x7f", " ")
	pieces = append(pieces, " ")
	random := rand.New(rand.NewPCG(1, 2))
	words := make([]string, 3000)
	for i := range words {
		for range random.IntN(6) {
			words[i] += pieces[random.IntN(len(pieces))]
		}
	}
	line := shelltext.Join(append([]string{"printf", `%s\0`}, words...))
	for _, shell := range [][]string{{"sh"}, {"bash"}, {"zsh", "-f"}, {"zsh", "-f", "-o", "rcquotes", "-o", "extendedglob"}} {
		t.Run(strings.Join(shell, " "), func(t *testing.T) {
			sbxtest.Need(t, shell[0])
			cmd := exec.Command(shell[0], append(shell[1:], "-c", line)...)
			cmd.Dir, cmd.Env = t.TempDir(), []string{"LC_ALL=C"}
			out, err := cmd.Output()
			if err != nil {
				t.Fatal(err)
			}
			got := strings.Split(string(out), "\x00")
			for i, word := range words {
				if got[i] != word {
					t.Fatalf("%s read %s as %q, want %q", shell, shelltext.Quote(word), got[i], word)
				}
			}
		})
	}
}
