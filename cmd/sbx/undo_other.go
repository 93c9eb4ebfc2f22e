//go:build !(linux && (amd64 || arm64))

package main

import "github.com/sbx/sbx/helper/undo"

func (*historyCommand) Run() error { return cannotUndo(undo.Unavailable()) }
func (*diffCommand) Run() error    { return cannotUndo(undo.Unavailable()) }
func (*undoCommand) Run() error    { return cannotUndo(undo.Unavailable()) }
