package sbxtest

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// RaceVariable, if not empty, has Binary build sbx with the race detector. go test
// -race alone covers only the test's own process, and the broker runs in another.
const RaceVariable = "SBX_TEST_RACE"

func detectsRaces() bool { return os.Getenv(RaceVariable) != "" }

// raceEnv has the detector write to files that Main reads. On stderr, a report would
// pass unseen in a test that expects its command to fail.
func raceEnv(f *Fixture) []string {
	if !detectsRaces() {
		return nil
	}
	dir := program(f.t, "races", 0o777|fs.ModeSticky, func(to string) error { return os.Mkdir(to, 0o700) })
	return []string{"GORACE=atexit_sleep_ms=0 log_path=" + dir + "/report"}
}

// printRaces prints the detector's reports, and reports whether there were any.
func printRaces(programsDir string) bool {
	if programsDir == "" {
		return false
	}
	reports, _ := filepath.Glob(programsDir + "/races/report.*")
	for _, name := range reports {
		text, _ := os.ReadFile(name) // that it exists is enough to fail
		fmt.Printf("FAIL: the race detector wrote %s:\n%s\n", filepath.Base(name), text)
	}
	return len(reports) > 0
}
