package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

type versionCommand struct{}

func (*versionCommand) Run(in *invocation) error {
	if err := in.noCommand(); err != nil {
		return err
	}
	_, err := fmt.Print(thisBuild())
	return err
}

// build is what the go command recorded in the binary. Nothing is set by linker
// flags, so no build can claim a tag that it was not made from.
type build struct {
	version, commit, date string
	modified, cgo         bool
}

func thisBuild() build {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = new(debug.BuildInfo)
	}
	return buildOf(info)
}

func buildOf(info *debug.BuildInfo) build {
	b := build{version: info.Main.Version}
	if b.version == "" || b.version == "(devel)" {
		b.version = "(unknown version)"
	}
	for _, s := range info.Settings {
		switch s.Key {
		case "vcs.revision":
			b.commit = s.Value
		case "vcs.time":
			b.date = s.Value
		case "vcs.modified":
			b.modified = s.Value == "true"
		case "CGO_ENABLED":
			b.cgo = s.Value == "1"
		}
	}
	return b
}

func (b build) String() string {
	text := "sbx " + b.version + "\n"
	if b.commit != "" {
		text += "commit " + b.commit + " of " + b.date
		if b.modified {
			text += ", with uncommitted changes"
		}
		text += "\n"
	}
	cgo := "without"
	if b.cgo {
		cgo = "with"
	}
	return text + fmt.Sprintf("built by %s for %s/%s, %s cgo\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, cgo)
}
