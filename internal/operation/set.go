package operation

import (
	"slices"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/access/authserver"
	"github.com/patchbay/patchbay/internal/base/share"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/activity"
	"github.com/patchbay/patchbay/internal/gateway/budget"
	"github.com/patchbay/patchbay/internal/gateway/credentials"
	"github.com/patchbay/patchbay/internal/gateway/servers"
	"github.com/patchbay/patchbay/internal/project"
	"github.com/patchbay/patchbay/internal/script"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/vault"
	"github.com/patchbay/patchbay/internal/workspace"
)

// Services are the parts of a daemon that carry the operations out.
type Services struct {
	DB          *store.DB
	Vault       *vault.Vault
	Auth        *auth.Service
	AuthServer  *authserver.Server
	Directory   *auth.Directory
	Gateway     *gateway.Gateway
	Registry    *servers.Registry
	Reviews     *servers.Reviews
	Accounts    *servers.Accounts
	Credentials *credentials.Service
	Approvals   *access.Approvals
	Activity    *activity.Log
	Budgets     *budget.Keeper
	Workspaces  *workspace.Service
	Projects    *project.Service
	Chats       *chat.Service
	Scripts     *script.Runner
	Process     Process
}

// A Set is all the operations of one daemon.
type Set struct {
	Daemon        Daemon
	Servers       Servers
	Link          Link
	Reviews       Reviews
	Accounts      Accounts
	Tools         Tools
	Activity      Activity
	Usage         Usage
	Users         Users
	Organizations Organizations
	Tokens        Tokens
	Clients       Clients
	Templates     Templates
	Workspaces    Workspaces
	Files         Files
	Processes     Processes
	Context       Context
	Chats         Chats
	Models        Models
	// CheckAccess explains a decision. A member may ask only about themselves.
	CheckAccess Op[AccessQuestion, access.Explanation]

	// Tokenless are the few things that are asked for without a user's token.
	Tokenless Tokenless
	Changes   Changes

	services Services
	declared []Spec
}

// NewSet declares every operation over a daemon's services.
func NewSet(services Services) *Set {
	s := &Set{services: services}
	s.Daemon = declareDaemon(s)
	s.Servers = declareServers(s)
	s.Link = declareLink(s)
	s.Reviews = declareReviews(s)
	s.Accounts = declareAccounts(s)
	s.Tools = declareTools(s)
	s.Activity = declareActivity(s)
	s.Usage = declareUsage(s)
	s.Users = declareUsers(s)
	s.Organizations = declareOrganizations(s)
	s.Tokens = declareTokens(s)
	s.Clients = declareClients(s)
	s.Templates = declareTemplates(s)
	s.Workspaces = declareWorkspaces(s)
	s.Files = declareFiles(s)
	s.Processes = declareProcesses(s)
	s.Context = declareContext(s)
	s.Chats = declareChats(s)
	s.Models = declareModels(s)
	s.CheckAccess = declareAccessCheck(s)
	s.Tokenless = Tokenless{services: services}
	s.logChanges()
	s.Changes = changesOf(services)
	return s
}

// Specs returns the specs of all the operations.
func (s *Set) Specs() []Spec { return slices.Clone(s.declared) }

// Limits returns the limits in force, which a reload may change at any time.
func (s *Set) Limits() config.Limits { return s.services.Gateway.Config().Limits }

// Changes are the signals after which an operation may read differently. A
// signal carries no data, so anyone may wait for it.
type Changes struct {
	// Servers is also broadcast when the configuration is reloaded.
	Servers *wake.Signal
	// Reviews are the signals after which other things may wait for an admin.
	Reviews []*wake.Signal
	// Access is for users, organizations and tokens.
	Access *wake.Signal
	// NewTokens is apart from Access, because a new token changes nobody's rights.
	NewTokens *wake.Signal

	Approvals, Activity, Vault, Models *wake.Signal
	Workspaces, WorkspaceLogs, Chats   *wake.Signal
	// Usage is for requests to models, and Budgets for anything that may change how a budget stands.
	Usage, Budgets *wake.Signal
	// Chat returns the signal of one chat's transcript.
	Chat func(id string) *wake.Signal
}

func changesOf(s Services) Changes {
	return Changes{
		Servers:       s.Gateway.Changed(),
		Reviews:       []*wake.Signal{s.Gateway.Changed(), s.DB.Signal(store.TopicTemplates), s.DB.Signal(store.TopicModels)},
		Access:        s.Auth.Changed(),
		NewTokens:     s.DB.Signal(store.TopicIssued),
		Approvals:     s.Approvals.Changed(),
		Activity:      s.Activity.Changed(),
		Usage:         s.DB.Signal(store.TopicUsage),
		Budgets:       s.Budgets.Changed(),
		Vault:         s.Vault.Changed(),
		Models:        s.DB.Signal(store.TopicModels),
		Workspaces:    s.Workspaces.Records.Changed(),
		WorkspaceLogs: s.Workspaces.Records.Logged(),
		Chats:         s.Chats.Changed(),
		Chat:          func(id string) *wake.Signal { return s.DB.Signal(store.ChatTopic(id)) },
	}
}

// Sender returns what makes a caller's large requests wait for room in the daemon's memory.
func (s *Set) Sender(by *auth.Identity) share.Sender {
	return s.services.Gateway.Fleet.UserAsSender(by.UserID)
}
