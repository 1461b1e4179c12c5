package servers

import (
	"context"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/config/preset"
	"github.com/patchbay/patchbay/internal/gateway/fleet"
	"github.com/patchbay/patchbay/internal/sandbox"
)

// sandboxProposal puts a proposed command into a sandbox, whatever its proposer said.
func sandboxProposal(entry config.Server) config.Server {
	if entry.Command != "" && !entry.Sandbox.IsOn() {
		entry.Sandbox = preset.SandboxFor(&entry)
	}
	return entry
}

// A grant is what a file's entry was last allowed to reach. Only the latest is
// kept, among the file's approved launches, so going back to a wider one that was
// approved earlier needs approval again. An entry that has none had no sandbox.
type grant struct {
	Sandbox *config.Sandbox `json:"sandbox,omitzero"`
	// Share is set if the server follows its callers' projects, which the sandbox may then include.
	Share config.Share `json:"share,omitzero"`
}

func grantOf(d *fleet.Definition) grant {
	if !d.Entry.Sandbox.IsOn() {
		return grant{}
	}
	if !d.Entry.FollowsProject() {
		return grant{Sandbox: d.Entry.Sandbox}
	}
	return grant{Sandbox: d.Entry.Sandbox, Share: d.Entry.Share}
}

func (g grant) covers(other grant) bool {
	return !g.Sandbox.IsOn() || g.Sandbox.Covers(other.Sandbox) && (other.Share == "" || other.Share == g.Share)
}

func grantPrefix(d *fleet.Definition) string { return d.ID + ":grant:" }

// approvedGrant finds a server's grant among the approved launches of its file.
func approvedGrant(d *fleet.Definition, approved []string) (g grant, err error) {
	for _, launch := range approved {
		if encoded, ok := strings.CutPrefix(launch, grantPrefix(d)); ok {
			err = json.Unmarshal([]byte(encoded), &g)
		}
	}
	return g, err
}

// saveGrant makes what an entry grants now the most that it may grant without approval.
func (r *Registry) saveGrant(ctx context.Context, d *fleet.Definition) error {
	return r.db.ReplaceLaunch(ctx, d.File, grantPrefix(d), string(wire.Marshal(grantOf(d))))
}

// quarantineIfWidened holds back an entry that grants more than was approved. One
// that grants less needs no approval, and becomes the new limit.
func (r *Registry) quarantineIfWidened(ctx context.Context, d *fleet.Definition, approved []string) error {
	before, err := approvedGrant(d, approved)
	switch now := grantOf(d); {
	case err != nil:
		return err
	case !before.covers(now):
		d.Quarantined = true
	case !now.covers(before):
		return r.saveGrant(ctx, d)
	}
	return nil
}

// settleSandbox carries out what an approving admin said about a quarantined server's sandbox.
func (r *Registry) settleSandbox(ctx context.Context, s *fleet.Server, withoutSandbox bool) error {
	if !s.Entry.Sandbox.IsOn() {
		return nil
	}
	switch {
	case withoutSandbox && !s.Quarantined:
		return fault.Conflict.Errorf("%q is not quarantined, so its sandbox stays; run \"patchbay servers edit %[1]s --unset sandbox\"", s.Name)
	case withoutSandbox && s.File != "":
		return fault.Conflict.Errorf(`%q is defined in %s, which Patchbay never writes; take its "sandbox" out there`, s.Name, s.File)
	case withoutSandbox:
		entry := s.Entry
		entry.Sandbox = nil
		sealed, err := r.sealEntry(s.Name, entry)
		if err != nil {
			return err
		}
		return r.db.SetServerDefinition(ctx, s.ID, sealed)
	case s.Quarantined && s.File == "":
		// Afterwards it would be too late to approve it without a sandbox.
		if reason := sandbox.Detect().Unconfined; reason != "" {
			return fault.Conflict.Errorf(`%q cannot be sandboxed: %s. To run it anyway, run "patchbay servers approve %[1]s --no-sandbox"`, s.Name, reason)
		}
	}
	return nil
}
