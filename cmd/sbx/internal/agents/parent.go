package agents

import (
	"fmt"
	"os"
)

// startersDirectory returns the directory of the process that started this one. An agent
// starts each shell wherever its model has changed to, and itself stays in the project.
func startersDirectory() (string, error) {
	parent := os.Getppid()
	if parent == 0 {
		return "", nil // a container's runtime, which has named the current directory
	}
	dir, err := directoryOf(parent)
	// Inside a sandbox other processes are closed, and the outer workspace is the bound.
	if err != nil && os.Getenv("SBX_SANDBOX") == "" {
		return "", fmt.Errorf("find the folder of the program that started this shell: %w: set SBX_WORKSPACE to the project's full path", err)
	}
	return dir, nil
}
