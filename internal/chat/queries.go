package chat

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
)

// The sizes of a page of chats or of messages.
const (
	DefaultPage = 50
	MaxPage     = 200
)

// Get returns a chat's status.
func (s *Service) Get(ctx context.Context, who *auth.Identity, id string) (Chat, error) {
	c, err := s.load(ctx, who, id)
	status := s.view(c)
	if c.WorkspaceID != "" {
		w, _ := s.DB.Workspace(ctx, c.WorkspaceID) // It may have been deleted.
		status.WorkspaceName = w.Name
	}
	return status, err
}

// Await returns a chat's status once it stops running, or after wait.
func (s *Service) Await(ctx context.Context, who *auth.Identity, id string, wait time.Duration) (Chat, error) {
	timeout := time.After(wait)
	for {
		changed := s.DB.Signal(store.ChatTopic(id)).Wait()
		c, err := s.Get(ctx, who, id)
		if err != nil || !c.Working() {
			return c, err
		}
		select {
		case <-changed:
		case <-timeout:
			return c, nil
		case <-ctx.Done():
			return c, ctx.Err()
		}
	}
}

// A Filter chooses among the caller's chats.
type Filter struct {
	Labels          map[string]string `json:"labels,omitempty" jsonschema:"only chats with all of these labels"`
	Query           string            `json:"query,omitempty" jsonschema:"only chats in which this text was said"`
	IncludeArchived bool              `json:"include_archived,omitzero"`
	Limit           int               `json:"limit,omitzero" jsonschema:"1 to 200; 50 by default"`
	Cursor          string            `json:"cursor,omitempty" jsonschema:"next_cursor of the previous page"`
}

// A List is a page of chats, newest first.
type List struct {
	Chats      []Chat `json:"chats"`
	NextCursor string `json:"next_cursor,omitempty"`
}

// List lists the caller's chats.
func (s *Service) List(ctx context.Context, who *auth.Identity, f Filter) (List, error) {
	limit, err := pageSize(f.Limit)
	if err := cmp.Or(err, checkLabels(f.Labels)); err != nil {
		return List{}, err
	}
	filter := access.VisibleChats(who)
	filter.Labels, filter.Text, filter.Archived = f.Labels, strings.TrimSpace(f.Query), f.IncludeArchived
	filter.After, filter.Limit = f.Cursor, limit+1
	chats, err := s.DB.Chats(ctx, filter)
	list := List{Chats: []Chat{}}
	if len(chats) > limit {
		chats, list.NextCursor = chats[:limit], chats[limit-1].ID
	}
	if err != nil || len(chats) == 0 {
		return list, err
	}
	workspaces, err := s.DB.Workspaces(ctx, who.UserID)
	names := map[string]string{}
	for _, w := range workspaces {
		names[w.ID] = w.Name
	}
	for _, c := range chats {
		status := s.view(c)
		status.WorkspaceName = names[c.WorkspaceID]
		list.Chats = append(list.Chats, status)
	}
	return list, err
}

func pageSize(limit int) (int, error) {
	if limit < 0 || limit > MaxPage {
		return 0, fault.Invalid.Errorf("limit must be between 1 and %d, not %d", MaxPage, limit)
	}
	return cmp.Or(limit, DefaultPage), nil
}

// A PageRequest chooses a page of a transcript. Its zero value is the newest.
type PageRequest struct {
	Limit        int
	BeforeID     int64
	IncludeTools bool
}

// A Page is part of a transcript, oldest first.
type Page struct {
	Messages     []Message `json:"messages"`
	HasMore      bool      `json:"has_more"`
	NextBeforeID int64     `json:"next_before_id,omitzero"`
	// QueuedMessages are the texts that wait for their turn, on the newest page only.
	QueuedMessages []string `json:"queued_messages"`
	// Queue has the same messages, with the ids by which they can be withdrawn.
	Queue []QueuedMessage `json:"queue,omitempty"`
}

// A QueuedMessage waits for the current turn to end.
type QueuedMessage struct {
	ID   string `json:"id"`
	Text string `json:"text"`
}

// queuedID returns a queued message's id, or its time if an older version gave it none.
func queuedID(m store.QueuedMessage) string {
	return cmp.Or(m.ID, strconv.FormatInt(m.CreatedAt.UnixMicro(), 10))
}

// Messages returns a page of a chat's transcript.
func (s *Service) Messages(ctx context.Context, who *auth.Identity, id string, req PageRequest) (Page, error) {
	limit, err := pageSize(req.Limit)
	if err != nil {
		return Page{}, err
	}
	if req.BeforeID < 0 {
		return Page{}, fault.Invalid.Errorf("before_id must be above zero: give the next_before_id of the previous page")
	}
	c, err := s.load(ctx, who, id)
	if err != nil {
		return Page{}, err
	}
	// Stopping at c's last message keeps one from showing as both queued and sent.
	rows, err := s.DB.ChatPage(ctx, id, cmp.Or(req.BeforeID, c.LastMessage+1), limit+1, req.IncludeTools)
	if err != nil {
		return Page{}, err
	}
	page := Page{Messages: []Message{}, QueuedMessages: []string{}, HasMore: len(rows) > limit}
	if page.HasMore {
		rows, page.NextBeforeID = rows[:limit], rows[limit-1].ID
	}
	for _, row := range slices.Backward(rows) {
		page.Messages = append(page.Messages, decodeEntry(row).view(req.IncludeTools))
	}
	if req.BeforeID == 0 {
		for _, m := range c.Queue {
			page.QueuedMessages = append(page.QueuedMessages, m.Text)
			page.Queue = append(page.Queue, QueuedMessage{ID: queuedID(m), Text: m.Text})
		}
	}
	return page, nil
}

// File returns the content of a file that a chat attached.
func (s *Service) File(ctx context.Context, who *auth.Identity, id, name string) ([]byte, error) {
	if _, err := s.load(ctx, who, id); err != nil {
		return nil, err
	}
	content, err := s.DB.ChatFileContent(ctx, id, name)
	if errors.Is(err, store.ErrNotFound) {
		return nil, fault.NotFound.Errorf("the chat has no file %q", name)
	}
	return content, err
}
