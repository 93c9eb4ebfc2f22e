//go:build linux

// Command suites runs other projects' test suites bare and under sbx, and
// compares them test by test.
//
//	suites [-quick] [-rows REGEXP] PATH-TO-SBX
//
// It fails on a difference that expected.txt does not list, and then keeps the
// output of both runs. Started as root, it runs the suites as nobody.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("suites: ")
	if len(os.Args) > 3 && os.Args[1] == enterWord {
		if err := enter(os.Args[2] == "true", os.Args[3:]); err != nil {
			log.Fatal(err)
		}
		return
	}
	quick := flag.Bool("quick", false, "run only the quick rows, which need nothing but Go")
	pattern := flag.String("rows", "", "run only the rows whose name matches")
	flag.Parse()
	wanted, err := regexp.Compile(*pattern)
	if err != nil || flag.NArg() != 1 {
		log.Fatal("usage: suites [-quick] [-rows REGEXP] PATH-TO-SBX")
	}
	chosen := slices.DeleteFunc(rows(), func(r row) bool { return *quick && !r.quick || !wanted.MatchString(r.name) })
	if err := runAll(chosen, flag.Arg(0)); err != nil {
		log.Fatal(err)
	}
}

func runAll(chosen []row, sbx string) error {
	if len(chosen) == 0 {
		return errors.New("no row matches")
	}
	expected, err := parseExpected(expectedText)
	if err != nil {
		return err
	}
	// Not under /tmp, which the policy grants whole.
	top, err := os.MkdirTemp("/var/tmp", "suites")
	if err != nil {
		return err
	}
	// The checkout may lie where only its owner can read.
	if err := errors.Join(os.Chmod(top, 0o755), exec.Command("install", "-m755", sbx, top+"/sbx").Run()); err != nil {
		return fmt.Errorf("copy %s: %w", sbx, err)
	}
	isolated := sealed(true, "true").Run() == nil
	var failed []error
	for _, r := range chosen {
		if lacks := r.lacks(isolated); lacks != "" {
			fmt.Printf("%-14s not run: it needs %s\n", r.name, lacks)
		} else if err := r.compare(top, isolated, expected); err != nil {
			failed = append(failed, fmt.Errorf("%s: %w", r.name, err))
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("%w\nthe output is in %s", errors.Join(failed...), top)
	}
	return os.RemoveAll(top)
}

// compare runs the row both ways at once, and prints what differs.
func (r row) compare(top string, isolated bool, expected []expectation) error {
	dir := filepath.Join(top, r.name)
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	if r.goPackage != "" {
		if err := r.build(dir); err != nil {
			return err
		}
	}
	var bare, inside results
	var bareErr, insideErr error
	var both sync.WaitGroup
	both.Go(func() { bare, bareErr = r.run(dir+"/bare", nil, isolated) })
	both.Go(func() {
		prefix := slices.Concat([]string{top + "/sbx", "run", "--workspace", dir + "/inside/w"}, r.flags, []string{"--"})
		inside, insideErr = r.run(dir+"/inside", prefix, isolated)
	})
	both.Wait()
	if err := errors.Join(bareErr, insideErr); err != nil {
		return err
	}
	listed, surprises := differences(r.name, bare, inside, expected)
	fmt.Printf("%-14s %d tests, %d pass bare, %d inside; %d differ as listed\n", r.name, len(bare), bare.passed(), inside.passed(), listed)
	for _, line := range surprises {
		fmt.Println("  " + line)
	}
	switch {
	case bare.passed() == 0:
		return errors.New("nothing passes bare, so there is nothing to compare")
	case len(surprises) > 0:
		return fmt.Errorf("%d differences are not listed", len(surprises))
	}
	return nil
}
