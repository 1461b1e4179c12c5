package credentials

import (
	"maps"
	"slices"
	"time"

	"github.com/patchbay/patchbay/internal/config/preset"
)

// A Status describes a user's credentials for a server. It never has a value.
type Status struct {
	Connected  bool           `json:"connected"`
	ServerName string         `json:"serverName"`
	FieldNames []string       `json:"fieldNames"`
	UpdatedAt  time.Time      `json:"updatedAt,omitzero"`
	Valid      *bool          `json:"valid,omitempty" doc:"Whether the server accepted the credentials. Absent until they were tried."`
	Shared     bool           `json:"shared,omitempty" doc:"An admin's credentials for everyone are used instead."`
	SharedOnly bool           `json:"sharedOnly,omitempty" doc:"The server takes no personal credentials, only an admin's for everyone."`
	Confirm    string         `json:"confirm,omitempty" doc:"The program or origin that the entry has changed to, which awaits confirmation."`
	SignIn     bool           `json:"signIn,omitempty" doc:"The server takes an OAuth sign-in."`
	Notice     string         `json:"notice,omitempty" doc:"What a user should know before connecting."`
	Fields     []preset.Field `json:"fields" doc:"What the entry takes."`
	Preset     string         `json:"preset,omitempty"`
}

// Describe returns the status of the credentials that [Service.Load] gave for
// a user. It leaves Valid to the fleet, which alone sees them being tried.
func (c *Service) Describe(s Server, user string, loaded UserCredentials) Status {
	status := Status{
		ServerName: s.Name,
		FieldNames: []string{},
		Fields:     preset.Fields(s.Alias, s.Entry),
		Preset:     preset.Of(s.Entry).Name,
		SignIn:     c.offersSignIn(s, user),
		SharedOnly: s.SharedOnly(),
	}
	if grant := loaded.grant; grant.Exists() && grant.Owner == user {
		status.Connected = true
		status.UpdatedAt = grant.UpdatedAt
	}
	if fields := loaded.fields; fields.Exists() && fields.Owner == user {
		status.Connected = true
		status.UpdatedAt = fields.UpdatedAt
		status.FieldNames = slices.Sorted(maps.Keys(fields.Fields))
		if fields.Audience != s.audience() {
			status.Confirm = s.shownAudience()
		}
	}
	status.Shared = !status.Connected && loaded.Exist()
	if s.runsInWorkspace() {
		status.Notice = workspaceWarning
	}
	return status
}
