//go:build unix

package local_test

import (
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

func TestMain(m *testing.M) { workspacetest.Main(m) }

func TestContract(t *testing.T) {
	d := workspacetest.Local(t)
	workspacetest.Contract(t, func() workspace.Driver { return new(*d) }, config.Template{})
}

func TestStartSaysWhyTheAgentEnded(t *testing.T) {
	d := workspacetest.Local(t)
	d.Executable = "/bin/sh" // which finds no script named "agent"
	err := d.Start(t.Context(), workspace.Spec{ID: "ws_broken"})
	if err == nil || !strings.Contains(err.Error(), "No such file") {
		t.Errorf("Start: %v", err)
	}
}
