package operation

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/servers"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/workspace"
)

// A change is what the activity log says of an operation that changed a setting.
// It is put together from chosen fields, because inputs can hold secrets.
type change struct{ server, detail string }

func (s *Set) recordChange(c Caller, method string, made change) {
	s.services.Activity.RecordChange(c.Identity, method, made.server, made.detail)
}

// logAs has an operation add an entry to the activity log each time that it
// succeeds, on any surface. method must start with one of store.ChangePrefixes.
func logAs[In, Out any](s *Set, op *Op[In, Out], method string, describe func(In, Out) change) {
	run := op.run
	op.run = func(ctx context.Context, c Caller, in In) (Out, error) {
		out, err := run(ctx, c, in)
		if err == nil {
			s.recordChange(c, method, describe(in, out))
		}
		return out, err
	}
}

func detailf(format string, args ...any) change { return change{detail: fmt.Sprintf(format, args...)} }

// logChanges lists the operations that change who may do what.
func (s *Set) logChanges() {
	s.logChangesToPeople()
	s.logChangesToEntries()
	describeBudget := func(b config.Budget, _ None) change { return change{detail: string(Encode(b))} }
	logAs(s, &s.Usage.PutBudget, "budgets/set", describeBudget)
	logAs(s, &s.Usage.DeleteBudget, "budgets/delete", func(b config.Budget, _ None) change {
		measure, _ := b.Limit()
		return detailf("%s a %s for %s", measure, b.Per, cmp.Or(b.User, b.Organization))
	})
}

func (s *Set) logChangesToPeople() {
	named := func(_ UserRef, p auth.Person) change { return change{detail: p.Name} }
	logAs(s, &s.Users.Create, "users/create", func(_ NewUser, p auth.Person) change {
		return detailf("%s, as %s, in %s", p.Name, p.Role, strings.Join(p.Organizations, ", "))
	})
	logAs(s, &s.Users.SetRole, "users/role", func(_ RoleChange, p auth.Person) change { return detailf("%s, as %s", p.Name, p.Role) })
	logAs(s, &s.Users.Disable, "users/disable", named)
	logAs(s, &s.Users.Enable, "users/enable", named)
	logAs(s, &s.Users.Delete, "users/delete", func(in UserDeletion, u store.User) change {
		return detailf("%s (workspaces: %s)", u.Name, cmp.Or(in.Workspaces, "none"))
	})

	organizations := &s.Organizations
	logAs(s, &organizations.Create, "organizations/create", func(_ OrganizationRef, o store.Organization) change { return change{detail: o.Name} })
	logAs(s, &organizations.Delete, "organizations/delete", func(in OrganizationRef, _ None) change { return change{detail: in.Organization} })
	logAs(s, &organizations.SetMember, "organizations/members", func(in Membership, _ None) change {
		return change{detail: auth.DescribeMembership(in.User, in.Organization, in.IsMember)}
	})

	logAs(s, &s.Tokens.Create, "tokens/create", func(_ NewToken, t CreatedToken) change {
		return detailf("%s for %s, named %q, with the scope %s", t.ID, t.UserName, t.Name, Encode(t.Scope))
	})
	logAs(s, &s.Tokens.Revoke, "tokens/revoke", func(in TokenID, _ None) change { return change{detail: in.ID} })
}

func (s *Set) logChangesToEntries() {
	ops := &s.Servers
	added := func(status gateway.Status) change {
		if status.Organizations == nil {
			return change{server: status.Name}
		}
		return change{server: status.Name, detail: fmt.Sprint("organizations ", status.Organizations)}
	}
	named := func(_ ServerName, status gateway.Status) change { return change{server: status.Name} }
	logAs(s, &ops.Add, "servers/add", func(_ NewServer, status gateway.Status) change { return added(status) })
	logAs(s, &ops.Propose, "servers/add", func(_ Proposal, status gateway.Status) change { return added(status) })
	logAs(s, &ops.Enable, "servers/enable", named)
	logAs(s, &ops.Disable, "servers/disable", named)
	logAs(s, &ops.Remove, "servers/remove", func(in ServerName, _ None) change { return change{server: slugOf(in.Name)} })
	logAs(s, &ops.Edit, "servers/edit", func(in EntryChange, entry config.Server) change {
		var keys []string
		for _, member := range wire.Split(in.Patch) {
			key := member.Name()
			if key == "organizations" { // Other values may be secret.
				key = fmt.Sprintf("%s %v", key, entry.Organizations)
			}
			keys = append(keys, key)
		}
		return change{server: slugOf(in.Name), detail: strings.Join(keys, ", ")}
	})

	logAs(s, &s.Templates.Put, "templates/put", func(in NewTemplate, _ workspace.Template) change { return change{detail: in.Name} })
	logAs(s, &s.Templates.Delete, "templates/delete", func(in TemplateName, _ None) change { return change{detail: in.Template} })

	models := &s.Models
	logAs(s, &models.Put, "models/put", func(in NewModel, _ None) change {
		if harness := in.Spec.Harness; harness != nil { // Its arguments and variables may be secret.
			in.Spec.Harness = &config.Harness{Name: harness.String()}
		}
		return detailf("%s %s", in.ID, Encode(in.Spec))
	})
	logAs(s, &models.Delete, "models/delete", func(in ModelID, _ None) change { return change{detail: in.ID} })
	logAs(s, &models.PutProvider, "providers/put", func(in NewProvider, _ None) change { return change{detail: in.Name} })
	logAs(s, &models.DeleteProvider, "providers/delete", func(in ProviderName, _ None) change { return change{detail: in.Name} })
}

// slugOf returns the name of a server that an operation has found.
func slugOf(name string) string {
	slug, _ := config.Slug(name) // It has one, or the server would not have been found.
	return slug
}

// recordImport logs the entries that an import added or changed.
func (s *Set) recordImport(c Caller, results []servers.Imported) {
	for _, result := range results {
		if result.Outcome == "added" || result.IsUpdate() {
			s.recordChange(c, "servers/import", change{server: result.Name})
		}
	}
}
