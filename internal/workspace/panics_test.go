//go:build unix

package workspace_test

import (
	"context"
	"net"
	"testing"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/workspace"
)

// panickingDriver panics in the method that a template's description names.
type panickingDriver struct{ workspace.Driver }

func (d panickingDriver) Start(ctx context.Context, spec workspace.Spec) error {
	if spec.Template.Description == "Start" {
		panic("a fault in a driver")
	}
	return d.Driver.Start(ctx, spec)
}

func (d panickingDriver) Dial(ctx context.Context, spec workspace.Spec) (net.Conn, error) {
	if spec.Template.Description == "Dial" {
		panic("a fault in a driver")
	}
	return d.Driver.Dial(ctx, spec)
}

func TestPanicFailsOnlyItsWorkspace(t *testing.T) {
	f := setup(t, `"start": {"description": "Start"}, "dial": {"description": "Dial"}`)
	f.restart(func(o *workspace.Options) {
		o.Drivers = map[string]workspace.Driver{"local": panickingDriver{o.Drivers["local"]}}
	})
	for _, template := range []string{"start", "dial"} {
		f.refused(errorOf(f.create(f.alice, template, template, nil)), fault.Conflict, "a fault inside Patchbay")
		f.reach(template, workspace.Failed)
	}
	must(f.create(f.alice, "sound", "scratch", nil))(t)
	if got := f.sh(f.alice, "sound", "echo works"); got != "works" {
		t.Errorf("another workspace answered %q", got)
	}
}
