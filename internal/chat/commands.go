package chat

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
)

const (
	maxTextBytes = 256 << 10
	maxQueue     = 20
	maxLabels    = 32
)

// A Draft describes a chat to create.
type Draft struct {
	Prompt         string            `json:"prompt" jsonschema:"the task, with all that the agent needs to know"`
	OrganizationID string            `json:"organization_id,omitempty" jsonschema:"by default, the user's first organization"`
	ModelConfigID  string            `json:"model_config_id,omitempty" jsonschema:"by default, the default model"`
	Labels         map[string]string `json:"labels,omitempty" jsonschema:"names and values to find the chat by"`

	Workspace string `json:"workspace,omitempty" jsonschema:"name or id of the workspace to work in; without it the agent creates one when needed"`
	// Project is the directory of a local client, which the agent may clone.
	Project string `json:"-"`
}

// Create starts a chat, which inherits the caller's limits, and returns at once.
func (s *Service) Create(ctx context.Context, who *auth.Identity, d Draft) (Chat, error) {
	if err := cmp.Or(checkText("prompt", d.Prompt), checkLabels(d.Labels)); err != nil {
		return Chat{}, err
	}
	c := store.Chat{
		ID: store.NewID("chat"), OwnerID: who.UserID,
		Title: headline(d.Prompt, 80), Labels: d.Labels, Scope: who.Scope,
	}
	c.Scope.Agent, c.Scope.Chat, c.Project = true, c.ID, d.Project
	var err error
	c.ParentID, err = s.parent(ctx, who)
	if err != nil {
		return Chat{}, err
	}
	c.OrganizationID, err = s.organization(ctx, who, d.OrganizationID)
	if err != nil {
		return Chat{}, err
	}
	model, err := s.Models.resolve(ctx, who.UserID, d.ModelConfigID)
	if err != nil {
		return Chat{}, err
	}
	c.Model = model.id
	if workspace := cmp.Or(d.Workspace, who.Scope.Workspace); workspace != "" {
		c.WorkspaceID, err = s.Workspaces.Find(ctx, who, workspace)
		if err != nil {
			return Chat{}, err
		}
	}
	c, err = s.DB.CreateChat(ctx, c, func(e *store.ChatEdit) {
		e.Queue = []store.QueuedMessage{{Text: d.Prompt}}
		beginTurn(e, 1)
	})
	return s.view(c), err
}

// parent returns the id of the chat that is starting another, if one is. A
// request from inside a workspace counts as that of a chat which is at work
// there, or a command would be a way round the limit of one level.
func (s *Service) parent(ctx context.Context, who *auth.Identity) (id string, err error) {
	var starters []store.Chat
	if who.Scope.Chat != "" {
		var own store.Chat
		own, err = s.DB.Chat(ctx, who.Scope.Chat)
		starters = append(starters, own)
	} else if who.Scope.Workspace != "" {
		starters, err = s.DB.Chats(ctx, store.ChatFilter{OwnerID: who.UserID, WorkspaceID: who.Scope.Workspace, Limit: 1000})
		starters = slices.DeleteFunc(starters, func(c store.Chat) bool { return !c.Status.Busy() })
	}
	for _, c := range starters {
		id = c.ID
		if c.ParentID != "" {
			return "", fault.Forbidden.Errorf("a chat that another chat started cannot start more; do the work yourself")
		}
	}
	return id, err
}

func (s *Service) organization(ctx context.Context, who *auth.Identity, idOrName string) (string, error) {
	organizations, err := s.DB.OrganizationsOf(ctx, who.UserID)
	if err != nil {
		return "", err
	}
	if len(organizations) == 0 {
		return "", fault.Invalid.Errorf("you belong to no organization, and a chat needs one; ask an admin to add you to one")
	}
	var known []string
	for _, o := range organizations {
		if idOrName == "" || idOrName == o.ID || idOrName == o.Name {
			return o.ID, nil
		}
		known = append(known, o.ID+" ("+o.Name+")")
	}
	return "", fault.Invalid.Errorf("organization_id %q is not one of yours: %s", idOrName, strings.Join(known, ", "))
}

func checkText(argument, text string) error {
	switch {
	case strings.TrimSpace(text) == "":
		return fault.Invalid.Errorf("%s is required, and must not be blank", argument)
	case len(text) > maxTextBytes:
		return fault.Invalid.Errorf("%s must be at most %d KiB; put the rest in a file in the workspace", argument, maxTextBytes>>10)
	}
	return nil
}

func checkLabels(labels map[string]string) error {
	for name, value := range labels {
		if len(labels) > maxLabels || name == "" || len(name) > 64 || len(value) > 256 || strings.ContainsAny(name, `"=`) {
			return fault.Invalid.Errorf(`labels may have up to %d names of 1 to 64 bytes, without " or =, and values of up to 256`, maxLabels)
		}
	}
	return nil
}

// beginTurn moves the first n queued messages into the transcript.
func beginTurn(e *store.ChatEdit, n int) {
	for _, m := range e.Queue[:n] {
		e.Append(RoleUser, m.Text, nil)
	}
	e.Queue = slices.Delete(e.Queue, 0, n)
	e.Status, e.LastError, e.TurnSteps, e.Resume, e.Limited = store.ChatRunning, "", 0, false, false
}

// What a message does to a busy chat.
const (
	BusyQueue     = "queue"
	BusyInterrupt = "interrupt"
)

var errWiderChat = fault.Forbidden.Errorf("this chat may use tools that you may not, so you cannot direct it; create a chat of your own")

// A Receipt says what became of a message.
type Receipt struct {
	Queued   bool     `json:"queued"`
	Warnings []string `json:"warnings"`
	// QueuedID is what withdraws a message that was queued.
	QueuedID string `json:"queued_id,omitempty"`
}

// Send gives a chat a message. If the chat is busy, the message waits for the
// turn to end, or with [BusyInterrupt] ends it.
func (s *Service) Send(ctx context.Context, who *auth.Identity, id, text, busy string) (Receipt, error) {
	if err := checkText("text", text); err != nil {
		return Receipt{}, err
	}
	if busy != "" && busy != BusyQueue && busy != BusyInterrupt {
		return Receipt{}, fault.Invalid.Errorf("busy_behavior must be %q or %q, not %q", BusyQueue, BusyInterrupt, busy)
	}
	receipt := Receipt{Warnings: []string{}}
	_, err := s.edit(ctx, who, id, func(e *store.ChatEdit) error {
		switch {
		case !access.Can(who, access.Use, access.Delegate{Scope: e.Scope}):
			return errWiderChat
		case e.Archived:
			return fault.Conflict.Errorf("the chat is archived; bring it back with `patchbay chats unarchive %s`", id)
		case e.Status.Busy() && len(e.Queue) >= maxQueue && (busy != BusyInterrupt || e.Resume):
			return fault.Exhausted.Errorf("%d messages are queued already; wait for the chat, or send with busy_behavior %q", len(e.Queue), BusyInterrupt)
		}
		message := store.QueuedMessage{ID: store.NewID("msg"), Text: text, CreatedAt: e.UpdatedAt}
		e.Queue = append(e.Queue, message)
		if e.Status.Busy() {
			receipt.Queued, receipt.QueuedID = true, message.ID
		}
		if earlier := len(e.Queue) - 1; earlier > 0 && (!receipt.Queued || busy == BusyInterrupt) {
			receipt.Warnings = append(receipt.Warnings, fmt.Sprintf("The messages that were queued (%d) are delivered just ahead of this one.", earlier))
		}
		switch {
		case !e.Status.Busy():
			beginTurn(e, len(e.Queue))
		case busy == BusyInterrupt || e.Status == store.ChatInterrupting:
			e.Status, e.Resume = store.ChatInterrupting, true
		case e.Status == store.ChatRequiresAction:
			receipt.Warnings = append(receipt.Warnings, "A call awaits a person's approval, and this message waits behind it.")
		}
		if reason := s.overLifetimeLimit(e.Chat); reason != "" {
			receipt.Warnings = append(receipt.Warnings, reason)
		}
		return nil
	})
	return receipt, err
}

// Withdraw takes a message out of a chat's queue.
func (s *Service) Withdraw(ctx context.Context, who *auth.Identity, id, messageID string) (Chat, error) {
	return s.edit(ctx, who, id, func(e *store.ChatEdit) error {
		i := slices.IndexFunc(e.Queue, func(m store.QueuedMessage) bool { return queuedID(m) == messageID })
		switch {
		case !access.Can(who, access.Use, access.Delegate{Scope: e.Scope}):
			return errWiderChat
		case i < 0:
			return fault.NotFound.Errorf("the message %q is not in the queue; it may have been delivered already", messageID)
		}
		e.Queue = slices.Delete(e.Queue, i, i+1)
		return nil
	})
}

// SetModel gives a chat another model, from its next turn on.
func (s *Service) SetModel(ctx context.Context, who *auth.Identity, id, modelID string) (Chat, error) {
	if _, err := s.load(ctx, who, id); err != nil {
		return Chat{}, err
	}
	model, err := s.Models.resolve(ctx, who.UserID, modelID)
	if err != nil {
		return Chat{}, err
	}
	return s.edit(ctx, who, id, func(e *store.ChatEdit) error {
		if e.Status.Busy() {
			return fault.Conflict.Errorf("the model cannot change during a turn; wait for it to end, or interrupt it")
		}
		if e.Model != model.id {
			e.Append(RoleNotice, fmt.Sprintf("The chat now uses the model %q.", model.id), nil)
			// What the last provider refused, this one may take.
			e.Model, e.RefusedTools = model.id, nil
		}
		return nil
	})
}

// Interrupt ends a chat's turn. What was written so far stays, and queued
// messages wait for the next message.
func (s *Service) Interrupt(ctx context.Context, who *auth.Identity, id string) (Chat, error) {
	return s.edit(ctx, who, id, func(e *store.ChatEdit) error {
		interrupt(e)
		return nil
	})
}

func interrupt(e *store.ChatEdit) {
	if e.Status.Busy() {
		e.Status, e.Resume = store.ChatInterrupting, false
	}
}

// SetArchived hides a chat from default lists, or shows it again. Archiving
// interrupts, and stops a workspace that the chat created, so that nothing runs
// out of sight. For a busy chat its worker does that, once it has the last diff.
func (s *Service) SetArchived(ctx context.Context, who *auth.Identity, id string, archived bool) (Chat, error) {
	var edited store.Chat
	status, err := s.edit(ctx, who, id, func(e *store.ChatEdit) error {
		e.Archived = archived
		if archived {
			interrupt(e)
		}
		edited = e.Chat
		return nil
	})
	if err == nil {
		s.stopOwnWorkspace(ctx, edited)
	}
	return status, err
}

func (s *Service) edit(ctx context.Context, who *auth.Identity, id string, edit func(*store.ChatEdit) error) (Chat, error) {
	if _, err := s.load(ctx, who, id); err != nil {
		return Chat{}, err
	}
	e, err := s.DB.EditChat(ctx, id, edit)
	return s.view(e.Chat), err
}
