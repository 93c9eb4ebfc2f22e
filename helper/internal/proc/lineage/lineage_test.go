package lineage

import (
	"slices"
	"testing"
)

func TestFamily(t *testing.T) {
	// 10 is the helper, 11 leads the command's group, and 12 is the command.
	always := []Process{{0, 0, 0, 0}, {1, 0, 1, 0}, {10, 5, 5, 1}, {11, 10, 11, 2}, {30, 1, 5, 9}}
	command := Process{12, 10, 11, 3}
	f := New(command, 11)
	for _, step := range []struct {
		what    string
		listing []Process
		want    []int
	}{
		{"descendants, listed children first", []Process{{14, 13, 14, 5}, {13, 12, 13, 4}, command}, []int{12, 13, 14}},
		{"an orphan that was seen before", []Process{{14, 1, 14, 5}}, []int{14}},
		{"new orphans in the command's groups", []Process{{14, 1, 14, 5}, {15, 1, 11, 6}, {16, 1, 14, 7}}, []int{14, 15, 16}},
		{"reused ids, and their children", []Process{{12, 1, 12, 8}, {14, 1, 14, 8}, {17, 14, 14, 9}}, nil},
	} {
		got := f.Update(append(step.listing, always...))
		if slices.Sort(got); !slices.Equal(got, step.want) {
			t.Errorf("%s: got %v, want %v", step.what, got, step.want)
		}
	}
	if got := New(Process{}, 0).Update(always); got != nil {
		t.Errorf("a command that was never seen has the members %v", got)
	}
}
