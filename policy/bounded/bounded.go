// Package bounded stops waiting for work that cannot be interrupted, such as a read
// from a pipe or from a file system that hangs.
//
// It has no compatibility promise.
package bounded

import (
	"errors"
	"time"
)

// ErrTimeout is the error of work that has been given up on.
var ErrTimeout = errors.New("timed out")

// Wait returns the result of work, or ErrTimeout after limit. The work then goes on
// unobserved, so it must share nothing with the caller. A limit of 0 is none.
func Wait[T any](limit time.Duration, work func() (T, error)) (T, error) {
	if limit <= 0 {
		return work()
	}
	var result T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-time.After(limit):
		return *new(T), ErrTimeout
	}
}
