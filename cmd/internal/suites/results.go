//go:build linux

package main

import (
	"cmp"
	_ "embed"
	"encoding/xml"
	"fmt"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
)

// results holds pass, fail or skip for each test.
type results map[string]string

func (r results) passed() (n int) {
	for _, result := range r {
		if result == "pass" {
			n++
		}
	}
	return n
}

func readStatus(run finished) results {
	if run.ok {
		return results{"status": "pass"}
	}
	return results{"status": "fail"}
}

// readGo takes the top-level tests: the names of subtests can hold ports and paths.
func readGo(run finished) results {
	all := results{}
	for _, m := range regexp.MustCompile(`(?m)^--- (PASS|FAIL|SKIP): (\S+)`).FindAllStringSubmatch(run.output, -1) {
		all[m[2]] = strings.ToLower(m[1])
	}
	return all
}

// readStress counts a stressor as passed if it did some work and reported no failure.
func readStress(run finished) results {
	all := readStatus(run)
	for _, m := range regexp.MustCompile(`\] (\w+) +[1-9]\d* +\d+\.\d+ `).FindAllStringSubmatch(run.output, -1) {
		all[m[1]] = "pass"
	}
	for _, m := range regexp.MustCompile(`fail: +\[\d+\] (\w+):`).FindAllStringSubmatch(run.output, -1) {
		all[m[1]] = "fail"
	}
	return all
}

const junitFile = "junit.xml"

func readJUnit(run finished) results {
	var report struct {
		Cases []struct {
			Name    string     `xml:"name,attr"`
			Skipped []struct{} `xml:"skipped"`
			Error   []struct{} `xml:"error"`
			Failure []struct{} `xml:"failure"`
		} `xml:"testsuite>testcase"`
	}
	// Without a report every test is missing, which is a difference.
	data, _ := os.ReadFile(run.workspace + "/" + junitFile)
	_ = xml.Unmarshal(data, &report)
	all := results{}
	for _, c := range report.Cases {
		switch {
		case len(c.Error)+len(c.Failure) > 0:
			all[c.Name] = "fail"
		case len(c.Skipped) > 0:
			all[c.Name] = "skip"
		default:
			all[c.Name] = "pass"
		}
	}
	return all
}

//go:embed expected.txt
var expectedText string

// expectation is a result that a test may have inside, whatever it has bare.
type expectation struct{ row, test, inside string }

// parseExpected reads paragraphs: a reason after #, then lines of ROW TEST RESULT.
func parseExpected(text string) (all []expectation, _ error) {
	reasoned := false
	for line := range strings.Lines(text) {
		switch f := strings.Fields(line); {
		case len(f) == 0, f[0] == "#":
			reasoned = len(f) > 1
		case len(f) != 3 || !reasoned:
			return nil, fmt.Errorf("expected.txt: %q is not ROW TEST RESULT under a reason", line)
		default:
			all = append(all, expectation{f[0], f[1], f[2]})
		}
	}
	return all, nil
}

// differences counts those that are listed, and words the others.
func differences(row string, bare, inside results, expected []expectation) (listed int, surprises []string) {
	names := maps.Clone(bare)
	maps.Copy(names, inside)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		was, is := cmp.Or(bare[name], "missing"), cmp.Or(inside[name], "missing")
		switch {
		case was == is:
		case slices.ContainsFunc(expected, func(e expectation) bool {
			matches, _ := path.Match(e.test, name)
			return matches && e.row == row && e.inside == is
		}):
			listed++
		default:
			surprises = append(surprises, fmt.Sprintf("%s %s %s (bare: %s)", row, name, is, was))
		}
	}
	return listed, surprises
}
