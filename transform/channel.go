package transform

import (
	"errors"
	"fmt"
	"os"

	"github.com/sbx/sbx/helper/protocol"
)

func newChannel() (ours, theirs *os.File, err error) {
	if ours, theirs, err = protocol.NewChannel(); errors.Is(err, errors.ErrUnsupported) {
		err = fmt.Errorf("%w: the helper cannot report on this system: use Command in place of Run", ErrUnavailable)
	}
	return ours, theirs, err
}

// hangUp ends the stream even if another process still has the helper's end.
func hangUp(theirs *os.File) {
	protocol.HangUp(theirs)
	_ = theirs.Close()
}
