//go:build !(darwin || (linux && (amd64 || arm64)))

package main

import "errors"

type cleanCommand struct{}

func (*cleanCommand) Run() error {
	return errors.New("sbx has no sandbox on this system, and so keeps no caches here")
}
