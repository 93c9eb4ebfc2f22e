package helper

import (
	"io"
	"os"
	"sync"
	"time"

	"github.com/sbx/sbx/helper/protocol"
)

// redirect puts the writers that are set behind this process's standard streams,
// which the command inherits. It returns the former stderr, for questions.
// restore returns when all output has been written.
func redirect(stdout, stderr io.Writer) (ownStderr *os.File, restore func(), err error) {
	var undo []func()
	var copying sync.WaitGroup
	ownStderr, restore = os.Stderr, func() {
		for _, step := range undo {
			step()
		}
		copying.Wait()
	}
	for i, w := range []io.Writer{stdout, stderr} {
		if w == nil {
			continue
		}
		target, isFile := w.(*os.File)
		if !isFile {
			var output *os.File
			if output, target, err = os.Pipe(); err != nil {
				return nil, nil, err
			}
			copying.Go(func() { protocol.Drain(w, output) })
			undo = append(undo, func() {
				_ = target.Close()
				_ = output.SetReadDeadline(time.Now().Add(protocol.DrainFor))
			})
		}
		former, putBack, err := replaceStream(1+i, target)
		if err != nil {
			return nil, nil, err
		}
		if undo = append(undo, putBack); i == 1 {
			ownStderr = former
		}
	}
	return ownStderr, restore, nil
}
