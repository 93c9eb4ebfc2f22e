//go:build !unix

package main

import "os"

// divertStdout has nothing to do: with no sandbox, no command starts.
func divertStdout() (*os.File, error) { return os.Stdout, nil }
