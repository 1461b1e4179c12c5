package gateway

import (
	"cmp"
	"slices"

	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

// A Status is a server in a list. It has nothing of the server's entry, which
// may hold secrets.
type Status struct {
	Name      string         `json:"name"`
	State     catalog.State  `json:"state" enum:"connecting,ready,idle,reconnecting,failed,needs_auth,disabled,quarantined"`
	ToolCount int            `json:"tool_count"`
	Health    catalog.Health `json:"health"`
	Transport string         `json:"transport" enum:"stdio,http"`
	Share     config.Share   `json:"share"`
	Source    string         `json:"source" enum:"file,database,project"`
	Protocol  string         `json:"protocol_version,omitempty"`
	Link      string         `json:"link,omitempty" doc:"The address of the team's Patchbay that this server stands for."`

	Organizations []string `json:"organizations,omitzero" doc:"If present, only the members of these may use the server."`
}

// Status describes one server.
func (v *View) Status(listed *catalog.Server) Status {
	server := v.inFleet(listed)
	status := Status{
		Name:      listed.Name,
		State:     listed.State,
		ToolCount: len(v.Tools(listed)),
		Health:    listed.Health(),
		Transport: "stdio",
		Share:     server.Share,
		Source:    "file",
		Link:      listed.LinkAddress(),
		Protocol:  listed.Offer.Listing.Hello.Version,
	}
	status.Organizations = listed.Entry.Organizations
	if listed.Entry.URL != "" {
		status.Transport = "http"
	}
	switch {
	case listed.File == "":
		status.Source = "database"
	case server.InProject():
		status.Source = "project"
	}
	return status
}

// Statuses describes every server, in order of name.
func (v *View) Statuses() []Status {
	statuses := []Status{}
	for _, listed := range v.Servers() {
		statuses = append(statuses, v.Status(listed))
	}
	for server := range v.roster.All() {
		if listed := v.describeFromOutside(server); listed != nil && v.inProfile(listed) {
			statuses = append(statuses, v.Status(listed))
		}
	}
	slices.SortFunc(statuses, func(a, b Status) int { return cmp.Compare(a.Name, b.Name) })
	return statuses
}
