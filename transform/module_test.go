//go:build linux || darwin

package transform_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// The host calls Busybox late, and on one path only.
const hostProgram = `package main

import (
	"context"
	"fmt"
	"os"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/transform"
)

func main() {
	fmt.Println("main")
	if os.Args[1] != "build" {
		return
	}
	spec := transform.CommandSpec{Program: "touch", Args: os.Args[2:]}
	env, err := transform.Manager{Launcher: transform.Busybox()}.Transform(spec, policy.Policy{}, ".")
	if err != nil {
		panic(err)
	}
	result, err := env.Run(context.Background(), nil, os.Stdout, nil)
	fmt.Println(result.ExitCode, err)
}
`

func TestSeparateModule(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip(err)
	}
	f := newFixture(t)
	root, _ := filepath.Abs("..")
	const module = "github.com/sbx/sbx"
	for _, name := range []string{"go.mod", "go.sum"} {
		data, err := os.ReadFile(filepath.Join(root, name))
		if err != nil {
			t.Fatal(err)
		}
		// The same requirements keep the build off the network.
		own := "module example.test/host\nrequire " + module + " v0.0.0\nreplace " + module + ` => "` + root + `"`
		f.WriteFile(f.Outside+"/"+name, strings.Replace(string(data), "module "+module, own, 1))
	}
	f.WriteFile(f.Outside+"/main.go", hostProgram)
	build := exec.Command("go", "build", "-buildvcs=false", "-o", "host")
	build.Dir, build.Env = f.Outside, append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	out, err := f.Command(f.Outside+"/host", "build", "in", f.Outside+"/new").CombinedOutput()
	if string(out) != "main\n1 <nil>\n" || !exists(f.Workspace+"/in") || exists(f.Outside+"/new") {
		t.Errorf("%v\n%s", err, out)
	}
}
