//go:build !darwin && !(linux && (amd64 || arm64))

package helper

// NewSessionScratch fails here, as newScratch does.
func NewSessionScratch(workspace string, env []string) (string, error) {
	return newScratch(workspace, env)
}
