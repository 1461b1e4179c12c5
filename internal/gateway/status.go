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
}

// Status describes one server.
func (v *View) Status(s *catalog.Server) Status {
	status := Status{Name: s.Name, State: s.State, Health: s.Health(), Transport: "stdio",
		Share: v.running(s).share, Source: "file", Protocol: s.Offer.Listing.Hello.Version}
	for _, tool := range s.Offer.All(catalog.Tool) {
		if v.shows(s, tool) {
			status.ToolCount++
		}
	}
	if s.Entry.URL != "" {
		status.Transport = "http"
	}
	if s.File == "" {
		status.Source = "database"
	} else if v.running(s).inProject() {
		status.Source = "project"
	}
	return status
}

// Statuses describes every server, in order of name.
func (v *View) Statuses() []Status {
	statuses := []Status{}
	for _, s := range v.Servers() {
		statuses = append(statuses, v.Status(s))
	}
	for _, s := range v.roster.servers {
		if listed := v.overseen(s); listed != nil && v.sees(listed) {
			statuses = append(statuses, v.Status(listed))
		}
	}
	slices.SortFunc(statuses, func(a, b Status) int { return cmp.Compare(a.Name, b.Name) })
	return statuses
}
