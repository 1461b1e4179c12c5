package operation

import (
	"context"
	"time"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/servers"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/upstream"
)

// A ServerName names a server.
type ServerName struct {
	Name string `json:"name"`
}

// A Server is one server, as a caller's view has it.
type Server struct {
	View   *gateway.View
	Listed *catalog.Server
}

// Status describes the server.
func (s Server) Status() gateway.Status { return s.View.Status(s.Listed) }

// A NewServer is an entry to add.
type NewServer struct {
	Name  string
	Entry config.Server
	// OwnKeys makes the keys in the entry the caller's own credentials. Otherwise they serve every user.
	OwnKeys bool
}

// An EntryChange is a JSON merge patch for a server's entry.
type EntryChange struct {
	Name  string
	Patch wire.Raw
}

// A Proposal is a server that a model suggests.
type Proposal struct {
	Name    string                 `json:"name" jsonschema:"Lower-case letters, digits and hyphens."`
	Command string                 `json:"command,omitempty" jsonschema:"The program of a local server."`
	Args    []config.Text          `json:"args,omitempty"`
	Env     map[string]config.Text `json:"env,omitempty"`
	Cwd     string                 `json:"cwd,omitempty"`
	URL     string                 `json:"url,omitempty" jsonschema:"The address of a remote server."`
	Headers map[string]config.Text `json:"headers,omitempty"`
	Sandbox *ProposedSandbox       `json:"sandbox,omitempty" jsonschema:"What a command needs beyond the system and its own home."`
}

// A ProposedSandbox is what a Proposal asks to be granted.
type ProposedSandbox struct {
	Read   []string `json:"read,omitempty" jsonschema:"Paths to read."`
	Write  []string `json:"write,omitempty" jsonschema:"Paths to read and write."`
	Egress []string `json:"egress,omitzero" jsonschema:"The only hosts to reach. By default all."`
}

// An Import is servers from clients' configurations.
type Import struct {
	Servers []servers.Incoming
	// DryRun only says what would happen.
	DryRun bool
}

// A ServerLogQuery selects the last lines of a server's log.
type ServerLogQuery struct {
	Name string
	// After leaves out the lines up to this sequence number.
	After int64
	Limit int
}

// Servers has the operations on the MCP servers and their entries.
type Servers struct {
	// List gives a view whose Statuses and Servers are the list.
	List Op[None, *gateway.View]
	Get  Op[ServerName, Server]
	// Entry and Edit give the entry with its secrets masked. Anyone but an admin gets only its shape.
	Entry   Op[ServerName, config.Server]
	Edit    Op[EntryChange, config.Server]
	Logs    Op[ServerLogQuery, []upstream.Line]
	Add     Op[NewServer, gateway.Status]
	Propose Op[Proposal, gateway.Status]
	Import  Op[Import, []servers.Imported]
	Remove  Op[ServerName, None]
	Enable  Op[ServerName, gateway.Status]
	Disable Op[ServerName, gateway.Status]
	Restart Op[ServerName, gateway.Status]
}

func gatewayTool(name string) Tool { return Tool{Group: "gateway", Name: name} }

func declareServers(s *Set) (ops Servers) {
	registry := s.services.Registry
	ops.List = declare(s, Spec{Name: "list servers", Right: access.Read, Tool: gatewayTool("list_servers"), Binding: access.BoundByName},
		func(ctx context.Context, c Caller, _ None) (*gateway.View, error) {
			return s.services.Gateway.Discover(ctx, c.Caller), nil
		})
	ops.Get = declare(s, Spec{Name: "describe a server", Right: access.Read, Tool: gatewayTool("list_servers"), Binding: access.BoundByName},
		func(ctx context.Context, c Caller, in ServerName) (Server, error) {
			return s.findServer(ctx, c, in.Name)
		})
	ops.Entry = declare(s, Spec{Name: "read a server's entry", Right: access.Read, Tool: gatewayTool("list_servers"), Binding: access.BoundByName},
		func(_ context.Context, c Caller, in ServerName) (config.Server, error) {
			listed, err := s.services.Gateway.View(c.Caller).Server(in.Name)
			if err != nil {
				return config.Server{}, err
			}
			return registry.Entry(listed.Handle, c.may(access.Administer))
		})
	ops.Edit = declare(s, Spec{Name: "edit a server's entry", Right: access.Administer},
		func(ctx context.Context, _ Caller, in EntryChange) (config.Server, error) {
			if err := registry.Edit(ctx, in.Name, in.Patch); err != nil {
				return config.Server{}, err
			}
			return registry.Entry(in.Name, true)
		})
	ops.Logs = declare(s, Spec{Name: "read a server's log", Right: access.Audit},
		func(_ context.Context, _ Caller, in ServerLogQuery) ([]upstream.Line, error) {
			return registry.Logs(in.Name, in.After, in.Limit)
		})

	ops.Add = declare(s, Spec{Name: "add a server", Right: access.Own}, s.addServer)
	ops.Propose = declare(s, Spec{Name: "propose a server", Right: access.Use, Tool: gatewayTool("add_server")},
		func(ctx context.Context, c Caller, in Proposal) (gateway.Status, error) {
			// A tool call is a model's, whoever's token it carries.
			return s.addServer(ctx, By(c.AsAgent()), NewServer{Name: in.Name, Entry: in.Entry()})
		})
	ops.Import = declare(s, Spec{Name: "import servers", Right: access.Administer},
		func(ctx context.Context, c Caller, in Import) ([]servers.Imported, error) {
			results, err := registry.Import(ctx, c.Identity, in.Servers, in.DryRun)
			if !in.DryRun {
				s.recordImport(c, results)
			}
			return results, err
		})
	ops.Remove = declareAction(s, Spec{Name: "remove a server", Right: access.Administer},
		func(ctx context.Context, _ Caller, in ServerName) error { return registry.Remove(ctx, in.Name) })

	declareChange := func(name string, change func(context.Context, string) error) Op[ServerName, gateway.Status] {
		return declare(s, Spec{Name: name, Right: access.Administer}, func(ctx context.Context, c Caller, in ServerName) (gateway.Status, error) {
			if err := change(ctx, in.Name); err != nil {
				return gateway.Status{}, err
			}
			return s.statusAfterChange(ctx, c, in.Name)
		})
	}
	ops.Enable = declareChange("enable a server", registry.Enable)
	ops.Disable = declareChange("disable a server", registry.Disable)
	ops.Restart = declareChange("restart a server", registry.Restart)
	return ops
}

func (s *Set) addServer(ctx context.Context, c Caller, in NewServer) (gateway.Status, error) {
	add := s.services.Registry.Add
	if in.OwnKeys {
		add = s.services.Registry.AddWithOwnKeys
	}
	name, err := add(ctx, c.Identity, in.Name, in.Entry)
	if err != nil {
		return gateway.Status{}, err
	}
	return s.statusAfterChange(ctx, c, name)
}

func (s *Set) findServer(ctx context.Context, c Caller, name string) (Server, error) {
	view := s.services.Gateway.Probe(ctx, c.Caller, name)
	listed, err := view.Server(name)
	return Server{View: view, Listed: listed}, err
}

// statusAfterChange describes a server that the caller has just changed. The
// change has been made, so it is reported even if their profile or organizations lack the server.
func (s *Set) statusAfterChange(ctx context.Context, c Caller, name string) (gateway.Status, error) {
	server, err := s.findServer(ctx, c, name)
	if kind := fault.KindOf(err); kind == fault.Forbidden || kind == fault.NotFound {
		seesAll := auth.SignedIn(store.User{Role: store.RoleAuditor}, time.Time{})
		server.View = s.services.Gateway.View(&gateway.Caller{Identity: seesAll})
		server.Listed, err = server.View.Server(name)
	}
	if err != nil {
		return gateway.Status{}, err
	}
	return server.Status(), nil
}

// Entry returns the entry that is proposed.
func (p Proposal) Entry() config.Server {
	entry := config.Server{Command: p.Command, Args: p.Args, Env: p.Env, Cwd: p.Cwd, URL: p.URL, Headers: p.Headers}
	if asked := p.Sandbox; asked != nil {
		entry.Sandbox = &config.Sandbox{Read: asked.Read, Write: asked.Write, Egress: asked.Egress}
	}
	return entry
}
