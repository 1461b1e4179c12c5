package web

import (
	"slices"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/operation"
)

func (d *dashboard) linkRoutes() {
	ops := d.ops.Link
	d.page("/settings/team", ops.Set.Declaration, func(r request) (page, error) {
		all, err := d.servers(r)
		links := slices.DeleteFunc(all, func(s server) bool { return s.Link == "" })
		return page{title: "Team", body: teamPage(links), watch: []*wake.Signal{d.ops.Changes.Vault}}, err
	})
	form(d, "/settings/team", ops.Set, "Linked the team's Patchbay",
		func(r request) operation.NewLink {
			return operation.NewLink{URL: r.field("url"), Token: r.field("token")}
		})
	form(d, "/settings/team/unlink", ops.Remove, "Unlinked the team's Patchbay", func(request) operation.None { return none })
}
