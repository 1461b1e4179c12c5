//go:build !linux

package local

import (
	"context"
	"os/exec"
	"runtime"

	"github.com/patchbay/patchbay/internal/workspace"
)

// Unconfined implements workspace.Driver.
func (d *Driver) Unconfined() string {
	return "there is no sandbox on " + runtime.GOOS + ", so a workspace can read and change all that the daemon's user can"
}

func (d *Driver) startConfined(cmd *exec.Cmd, _ workspace.Spec) error { return cmd.Start() }

// killStrays finds nothing without /proc: only what the agent ends is ended.
func killStrays(context.Context, string) error { return nil }
