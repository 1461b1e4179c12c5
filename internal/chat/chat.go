// Package chat runs server-side agents. It owns the chats, the models that they
// may use, and the runners that take their turns.
//
// The database is the only state. A request edits a chat's row; a worker on any
// replica that holds the chat's lease commits each step before it takes the
// next; and whoever watches a chat rereads it when woken.
package chat

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/patch"
	"github.com/patchbay/patchbay/internal/gateway/budget"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/sources"
)

// Workspaces is what chats need of workspaces, beside their tools.
type Workspaces interface {
	// Find returns the id of one of the caller's workspaces.
	Find(ctx context.Context, who *auth.Identity, nameOrID string) (string, error)
	// Context returns the context of a chat's workspace, starting it if need be.
	Context(ctx context.Context, c store.Chat) (*sources.Snapshot, error)
	// Checks returns the commands that check the project in a chat's workspace, as far as its files tell.
	Checks(ctx context.Context, c store.Chat) []string
	// ReadFile returns a file of at most limit bytes from a chat's workspace.
	ReadFile(ctx context.Context, c store.Chat, path string, limit int) ([]byte, error)
	// Diff returns the changes in a chat's workspace, as a patch.
	Diff(ctx context.Context, c store.Chat, limit int) ([]byte, error)
	// Stop stops a chat's workspace.
	Stop(ctx context.Context, c store.Chat) error
	// Push pushes from one of the caller's workspaces, which need not be running.
	Push(ctx context.Context, who *auth.Identity, id string, push workspace.Push) (workspace.Pushed, error)
}

// A Service serves every user's chats. They advance while [Service.Run] runs,
// here or on another replica.
type Service struct {
	// Budgets, if set, is charged for what chats use, and pauses them at a limit.
	Budgets *budget.Keeper

	DB         *store.DB
	Models     *Models
	Runner     Runner
	Workspaces Workspaces
	// BaseURL returns the dashboard's address.
	BaseURL func() string

	// lease is how long the chats of a dead replica stand still. It is six seconds if zero.
	lease time.Duration
}

// A Chat is a chat's status, as every surface shows it.
type Chat struct {
	ID              string            `json:"id"`
	Title           string            `json:"title"`
	Status          store.ChatStatus  `json:"status"`
	Archived        bool              `json:"archived"`
	LastError       string            `json:"last_error"`
	LastTurnSummary string            `json:"last_turn_summary"`
	WorkspaceID     string            `json:"workspace_id"`
	URL             string            `json:"url"`
	Files           []File            `json:"files"`
	Usage           store.ChatUsage   `json:"usage"`
	Limits          store.ChatLimits  `json:"limits"`
	ModelConfigID   string            `json:"model_config_id"`
	OrganizationID  string            `json:"organization_id"`
	ParentID        string            `json:"parent_id,omitempty"`
	ApprovalID      string            `json:"approval_id,omitempty"`
	Labels          map[string]string `json:"labels,omitempty"`
	Queued          int               `json:"queued"`
	CreatedAt       time.Time         `json:"created_at"`
	UpdatedAt       time.Time         `json:"updated_at"`

	// Outcome is set while the chat is waiting: [Done], [Question] or [Stopped].
	Outcome string `json:"outcome,omitempty"`
	// Changes sum up the diff that was attached when the last turn ended.
	Changes patch.Stats `json:"changes,omitzero"`
	// WorkspaceName is given in lists and when one chat is asked for, unless the workspace is gone.
	WorkspaceName string `json:"workspace_name,omitempty"`
}

// Working reports whether the chat will move on without anybody's help.
func (c Chat) Working() bool {
	return c.Status == store.ChatRunning || c.Status == store.ChatInterrupting
}

// A File is something that the agent attached. Its owner can download it.
type File struct {
	Name string `json:"name"`
	Size int    `json:"size"`
	URL  string `json:"url"`
}

func (s *Service) view(c store.Chat) Chat {
	base := s.BaseURL()
	files := []File{}
	for _, f := range c.Files {
		files = append(files, File{Name: f.Name, Size: f.Size, URL: base + "/api/v1/chats/" + c.ID + "/files/" + url.PathEscape(f.Name)})
	}
	return Chat{
		ID: c.ID, Title: c.Title, Status: c.Status, Archived: c.Archived, LastError: c.LastError, LastTurnSummary: c.Summary,
		WorkspaceID: c.WorkspaceID, URL: base + "/chats/" + c.ID, Files: files, Usage: c.Usage, Limits: s.limits(c),
		ModelConfigID: c.Model, OrganizationID: c.OrganizationID, ParentID: c.ParentID, ApprovalID: c.Approval,
		Labels: c.Labels, Queued: len(c.Queue), CreatedAt: c.CreatedAt, UpdatedAt: c.UpdatedAt,
		Outcome: outcomeOf(c), Changes: c.Changes,
	}
}

// load returns a chat that the caller may see.
func (s *Service) load(ctx context.Context, who *auth.Identity, id string) (store.Chat, error) {
	if strings.TrimSpace(id) == "" {
		return store.Chat{}, fault.Invalid.Errorf("chat_id is required: it is the id that creating or listing chats gives")
	}
	c, err := s.DB.Chat(ctx, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && !isVisible(who, c) {
		return store.Chat{}, fault.NotFound.Errorf("chat %q not found", id)
	}
	return c, err
}

func isVisible(who *auth.Identity, c store.Chat) bool {
	return access.Can(who, access.Read, access.Chat{OwnerID: c.OwnerID, ParentID: c.ParentID, WorkspaceID: c.WorkspaceID})
}

// headline returns the start of text on one line.
func headline(text string, length int) string {
	words := strings.Join(strings.Fields(fmt.Sprintf("%.*s", 4*length, strings.TrimSpace(text))), " ")
	if short := fmt.Sprintf("%.*s", length-1, words); short != words {
		return short + "…"
	}
	return words
}
