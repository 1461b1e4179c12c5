package web

import (
	"slices"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/store"
)

const (
	// bytesPerToken is a rule of thumb for JSON.
	bytesPerToken = 4
	// maxTries is how many calls end a first run that no client takes part in.
	maxTries = 20
)

type overview struct {
	// steps is nil once the first run is over.
	steps    *firstSteps
	servers  []server
	concerns []concern
	period   period
	charts   []chart
	// tools is how many there are; the others are the sizes of their lists in tokens.
	tools, listed, searched int
}

func (d *dashboard) overview(r request) (_ page, err error) {
	o := overview{period: periods[1]}
	if i := slices.IndexFunc(periods, func(p period) bool { return p.name == r.field("period") }); i >= 0 {
		o.period = periods[i]
	}
	if o.steps, err = d.firstSteps(r); err != nil {
		return page{}, err
	}
	o.servers, err = d.servers(r)
	if err != nil && fault.KindOf(err) != fault.Forbidden {
		return page{}, err
	}
	if o.concerns, err = d.concerns(r, o.servers); err != nil {
		return page{}, err
	}
	if o.charts, err = d.charts(r, o.period); err != nil {
		return page{}, err
	}
	view, err := read(r, d.ops.Tools.List, operation.ToolsQuery{Mode: gateway.ModeSearch})
	if err != nil {
		return page{}, err
	}
	bytesOfAllTools := 0
	for _, tool := range view.Entries(catalog.Tool) {
		o.tools++
		bytesOfAllTools += len(tool.Raw)
	}
	o.listed = bytesOfAllTools / bytesPerToken
	o.searched = len(view.List(catalog.Tool)) / bytesPerToken

	changes := d.ops.Changes
	watched := []*wake.Signal{changes.Activity, changes.Workspaces, changes.Chats, changes.Budgets}
	return page{title: "Overview", body: overviewPage(o), watch: watched}, nil
}

// firstSteps is how far a user has come, besides having servers.
type firstSteps struct {
	atHome, connected, called bool
	client                    string
}

// firstSteps returns nil once the first run is over: when a client has called, or
// has connected and a tool was tried here. Calls decide it, since only they
// outlast a restart.
func (d *dashboard) firstSteps(r request) (*firstSteps, error) {
	calls, err := read(r, d.ops.Activity.Calls, store.CallFilter{OnlyCalls: true, Limit: maxTries})
	if err != nil || !can(r.Context(), access.Use) || len(calls) == maxTries {
		return nil, err
	}
	client, err := read(r, d.ops.Activity.LatestClient, none)
	steps := &firstSteps{atHome: r.isAtHome(), connected: client.Connected, client: client.Name}
	for _, call := range calls {
		if call.Method != wire.CallTool {
			continue
		}
		cameFromClient := call.TokenID != r.caller.TokenID
		if steps.connected || cameFromClient {
			return nil, err
		}
		steps.called = true
	}
	return steps, err
}
