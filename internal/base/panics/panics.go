// Package panics turns a panic into an error, so that a fault in one piece of
// background work fails that work and leaves the daemon running.
package panics

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
)

// ErrPanicked is what [Catch] returns after a panic. It leaves out the panic's
// value, which may hold data that the reader of the error must not see.
var ErrPanicked = errors.New("a fault inside Patchbay ended this work, and the daemon's log has the cause")

// Catch returns what work returns. If work panics, Catch logs the panic with its
// stack under the name what, and returns [ErrPanicked].
func Catch(what string, work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			slog.Error("panic in "+what, "panic", fmt.Sprint(value), "stack", string(debug.Stack()))
			err = ErrPanicked
		}
	}()
	return work()
}

// Log runs work that has nobody to report an error to, and only logs its panic.
func Log(what string, work func()) {
	_ = Catch(what, func() error { // Catch has logged the only error that it can return.
		work()
		return nil
	})
}
