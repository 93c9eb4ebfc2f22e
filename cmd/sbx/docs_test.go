//go:build unix

package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/rogpeppe/go-internal/txtar"
)

// The script command "transcript FILE" replays a terminal session. It gives each
// line that starts with "$ " to the shell, and expects exactly the lines below
// it, with the home directory written as /home/me and the workspace as
// /home/me/words.
func init() { commands["transcript"] = command(1, cmdTranscript) }

func cmdTranscript(ts *testscript.TestScript, args []string) {
	paths := strings.NewReplacer(ts.Getenv("WORK"), "/home/me/words", ts.Getenv("HOME"), "/home/me")
	want := ts.ReadFile(args[0])
	var got strings.Builder
	for line := range strings.Lines(want) {
		if text, ok := strings.CutPrefix(line, "$ "); ok {
			// A transcript shows output alone, and some of its commands are meant to fail.
			ts.Check(ts.Exec("sh", "-c", "exec 2>&1\n"+text+"exit 0"))
			got.WriteString(line + paths.Replace(ts.ReadFile("stdout")))
		}
	}
	if got.String() != want {
		ts.Fatalf("%s went differently:\n%s\nwant:\n%s", args[0], &got, want)
	}
}

var (
	codeBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	codeSpan  = regexp.MustCompile("`[^`\n]*`")
	link      = regexp.MustCompile(`\]\(([^):]+)\)`) // not URLs, which have a colon
	heading   = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInSlug = regexp.MustCompile(`[^\w -]`)
)

func readPage(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

// The script holds the page's blocks as files, since the user who runs a script
// may be unable to read the checkout.
func TestTutorialMatchesItsScript(t *testing.T) {
	script, err := txtar.ParseFile("../../testdata/script/tutorial.txtar")
	check(t, err)
	blocks := codeBlock.FindAllStringSubmatch(readPage(t, "../../docs/tutorial.md"), -1)
	// The one "sh" block copies the sample, which the script does in its own way.
	blocks = slices.DeleteFunc(blocks, func(block []string) bool { return block[1] == "sh" })
	if len(blocks) != len(script.Files) {
		t.Fatalf("the page has %d blocks, and the script %d files", len(blocks), len(script.Files))
	}
	for i, file := range script.Files {
		if text := blocks[i][2]; text != string(file.Data) {
			t.Errorf("the page has:\n%s\nthe script's %s has:\n%s", text, file.Name, file.Data)
		}
		if !strings.Contains(string(script.Comment), " "+file.Name) {
			t.Errorf("the script does not use %s", file.Name)
		}
	}
}

func TestDocsLinksLeadSomewhere(t *testing.T) {
	top, err := filepath.Glob("../../*.md")
	check(t, err)
	docs, err := filepath.Glob("../../docs/*.md")
	check(t, err)
	for _, page := range slices.Concat(top, docs) {
		prose := codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(readPage(t, page), ""), "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			path, anchor, _ := strings.Cut(match[1], "#")
			target := page
			if path != "" {
				target = filepath.Join(filepath.Dir(page), path)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.Contains(anchors(readPage(t, target)), anchor) {
				t.Errorf("%s: %s has no heading #%s", page, target, anchor)
			}
		}
	}
}

// anchors returns the names by which GitHub links to a page's headings.
func anchors(page string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		names = append(names, strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}
