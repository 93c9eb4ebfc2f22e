//go:build unix

package main

import (
	"encoding/json"
	"os"
	"syscall"
)

// "run-printed FILE" becomes the command that sbx transform wrote to the file,
// as a caller in another language would start it.
func init() {
	programs["run-printed"] = func(args []string) error {
		data, err := os.ReadFile(args[0])
		if err != nil {
			return err
		}
		var printed struct {
			Program, Cwd string
			Args         []string
			Env          map[string]string
		}
		if err := json.Unmarshal(data, &printed); err != nil {
			return err
		}
		var env []string
		for name, value := range printed.Env {
			env = append(env, name+"="+value)
		}
		if err := os.Chdir(printed.Cwd); err != nil {
			return err
		}
		return syscall.Exec(printed.Program, append([]string{printed.Program}, printed.Args...), env)
	}
}
