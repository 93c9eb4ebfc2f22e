//go:build !(linux && (amd64 || arm64))

package session

import (
	"errors"

	"github.com/sbx/sbx/helper/undo"
)

func undoUnavailable(Options) string { return undo.Unavailable() }

func (*Session) history() ([]Run, error) { return nil, errors.ErrUnsupported }

func (*Session) undo(UndoOptions, string) (UndoResult, error) {
	return UndoResult{}, errors.ErrUnsupported
}
