package main

import (
	"strings"
	"testing"
)

func TestCount(t *testing.T) {
	for text, want := range map[string]int{"": 0, "one": 1, " two\twords\n": 2} {
		if got, err := count(strings.NewReader(text)); got != want || err != nil {
			t.Errorf("count(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
}
