//go:build !linux && !darwin

package sandbox

import (
	"errors"
	"runtime"
	"syscall"
)

// This system has no layer, so commands start as they are, without a helper.
const hasHelper = false

var errNoLayer = errors.New("there is no sandbox on " + runtime.GOOS)

func candidates() []mechanism { return nil }

func helperProgram(self string) string { return self }

func (mechanism) helperAttributes() *syscall.SysProcAttr { return nil }

func (*plan) run() (int, error) { return 0, errNoLayer }

func readEnvironmentOf(int) error { return errNoLayer }
