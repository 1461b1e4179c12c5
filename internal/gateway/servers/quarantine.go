package servers

import (
	"context"
	"slices"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/share"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/fleet"
)

const (
	// maxQuarantined keeps an agent in a loop from burying the admin in reviews.
	maxQuarantined = 100
	// maxProposalSize bounds an entry that waits for approval, and so what all of them keep in memory.
	maxProposalSize = 64 << 10
)

// launchID identifies what an entry runs or connects to, which is what an admin
// approves. The environment and the headers count, since they can make a program
// run other code, or send a secret somewhere.
func launchID(d *fleet.Definition) string {
	launch := config.Server{
		Command: d.Entry.Command,
		Args:    d.Entry.Args,
		Env:     d.Entry.Env,
		Cwd:     d.Entry.Cwd,
		URL:     d.Entry.URL,
		Headers: d.Entry.Headers,
		OAuth:   d.Entry.OAuth,

		EnvFile:        d.Entry.EnvFile,
		HeadersCommand: d.Entry.HeadersCommand,
	}
	return d.ID + ":" + launch.Hash()
}

// quarantineEdits holds back the entries that appeared or changed in a file
// after its first load, if the file is where an agent may have edited it.
func (r *Registry) quarantineEdits(ctx context.Context, file string, definitions []fleet.Definition) error {
	if !r.OutsideHome(file) {
		return nil
	}
	approved, err := r.db.ApprovedLaunches(ctx, file)
	if err != nil {
		return err
	}
	if len(approved) == 0 {
		return r.approveFirstLoad(ctx, file, definitions)
	}
	for i := range definitions {
		d := &definitions[i]
		if d.File == "" {
			continue
		}
		if !slices.Contains(approved, launchID(d)) {
			d.Quarantined = true
		} else if err := r.quarantineIfWidened(ctx, d, approved); err != nil {
			return err
		}
	}
	return nil
}

// approveFirstLoad trusts what a file had when a person first pointed Patchbay at it.
func (r *Registry) approveFirstLoad(ctx context.Context, file string, definitions []fleet.Definition) error {
	launches := []string{""} // With this marker, a file without entries counts as loaded too.
	for i := range definitions {
		if d := &definitions[i]; d.File != "" {
			launches = append(launches, launchID(d), grantPrefix(d)+string(wire.Marshal(grantOf(d))))
		}
	}
	return r.db.ApproveLaunches(ctx, file, launches...)
}

// checkRoomInQuarantine refuses a proposal while too many wait already, unless
// its proposer has less than their share of them.
func checkRoomInQuarantine(roster *fleet.Roster, proposer string) error {
	var waiting share.Tally
	for server := range roster.All() {
		if server.Quarantined && !server.InProject() {
			waiting.Add(server.AddedBy, 1)
		}
	}
	if !waiting.Admits(proposer, maxQuarantined) {
		return fault.Exhausted.Errorf("%d servers already wait for approval; ask an admin to approve or remove them", waiting.Total())
	}
	return nil
}
