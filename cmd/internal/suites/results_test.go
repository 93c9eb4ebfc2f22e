//go:build linux

package main

import (
	"slices"
	"testing"
)

func TestOnlyListedDifferencesPass(t *testing.T) {
	expected, err := parseExpected("# why\nrow TestB* fail\nrow TestC skip\nother TestD missing\n")
	if err != nil {
		t.Fatal(err)
	}
	bare := readGo(finished{output: "--- PASS: TestA (0s)\n--- PASS: TestB1 (0s)\n--- PASS: TestC (0s)\n--- PASS: TestD (0s)\n"})
	inside := readGo(finished{output: "--- PASS: TestA (0s)\n--- FAIL: TestB1 (0s)\n    --- FAIL: TestB1/x (0s)\n--- FAIL: TestC (0s)\n"})
	listed, surprises := differences("row", bare, inside, expected)
	if want := []string{"row TestC fail (bare: pass)", "row TestD missing (bare: pass)"}; listed != 1 || !slices.Equal(surprises, want) {
		t.Errorf("%d listed, and %q", listed, surprises)
	}
}

func TestEachExpectationHasAReasonAndARow(t *testing.T) {
	if _, err := parseExpected("# why\n\nrow TestA fail\n"); err == nil {
		t.Error("a difference with no reason was taken")
	}
	expected, err := parseExpected(expectedText)
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range expected {
		if !slices.ContainsFunc(rows(), func(r row) bool { return r.name == e.row }) {
			t.Errorf("no row is named %s", e.row)
		}
	}
}
