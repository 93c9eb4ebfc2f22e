//go:build linux || darwin

package transform_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/transform"
)

func Example() {
	manager := transform.Manager{Launcher: transform.Busybox()} // first thing in main

	spec := transform.CommandSpec{Program: "sh", Args: []string{"-c", "echo $SBX_SANDBOX; touch new"}}
	env, err := manager.Transform(spec, policy.Policy{Mode: policy.ReadOnly}, ".")
	if err != nil {
		log.Fatal(err)
	}
	result, err := env.Run(context.Background(), nil, os.Stdout, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("status", result.ExitCode)
	// Output:
	// read-only
	// status 1
}

func ExampleExecEnv_Run_timeout() {
	manager := transform.Manager{Launcher: transform.Busybox()}
	for _, script := range []string{"sleep 60", "exit 124"} {
		spec := transform.CommandSpec{Program: "sh", Args: []string{"-c", script}}
		if script == "sleep 60" {
			spec.Timeout = 50 * time.Millisecond
		}
		env, err := manager.Transform(spec, policy.Policy{Mode: policy.ReadOnly}, ".")
		if err != nil {
			log.Fatal(err)
		}
		result, err := env.Run(context.Background(), nil, nil, nil)
		fmt.Println(result.ExitCode, result.TimedOut, err)
	}
	// Output:
	// 124 true <nil>
	// 124 false <nil>
}

func ExampleExecEnv_Command() {
	manager := transform.Manager{Launcher: transform.Busybox()}
	env, err := manager.Transform(transform.CommandSpec{Program: "echo", Args: []string{"hello"}}, policy.Policy{Mode: policy.ReadOnly}, ".")
	if err != nil {
		log.Fatal(err)
	}
	out, err := env.Command(context.Background()).Output()
	fmt.Printf("%q %v\n", out, err)
	// Output: "hello\n" <nil>
}

func ExampleManager_Transform_unavailable() {
	_, err := transform.Manager{OS: "windows"}.Transform(transform.CommandSpec{Program: "cmd"}, policy.Policy{}, ".")
	fmt.Println(errors.Is(err, transform.ErrUnavailable))
	// Output: true
}
