package main

import "errors"

// journalFlags name a workspace's journal.
type journalFlags struct {
	Workspace string `placeholder:"DIR" env:"SBX_WORKSPACE" help:"The project's directory (default: the nearest with a history, from here up)."`
}

// runFlags choose runs, and paths in them.
type runFlags struct {
	journalFlags
	ID    string   `name:"run" placeholder:"ID" help:"This run (default: the latest that is not undone)."`
	Since string   `placeholder:"ID" help:"This run and all after it."`
	Paths []string `arg:"" optional:"" sep:"none" name:"path" help:"Only these files and directories."`
}

type historyCommand struct {
	journalFlags
	JSON bool `name:"json" help:"Print the runs as JSON."`
}

type diffCommand struct {
	runFlags
	Stat bool `xor:"format" help:"Print a line for each file, and no patch."`
	JSON bool `xor:"format" name:"json" help:"Print every changed path as JSON."`
}

type undoCommand struct {
	runFlags
	DryRun bool `short:"n" help:"Say what would be done, and change nothing."`
	Force  bool `short:"f" help:"Go on where paths have changed since. What is replaced is kept."`
}

func cannotUndo(why string) error { return errors.New("there is no undo here: " + why) }
