//go:build !cgo

package tray

import (
	"context"
	"errors"
)

// Run fails, since the menu bar is reached through Cocoa.
func Run(context.Context, Daemon) error {
	return errors.New(`the tray needs cgo on macOS, and this build has none; build with CGO_ENABLED=1, or use "patchbay open"`)
}
