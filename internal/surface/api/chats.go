package api

import (
	"cmp"
	"context"
	"log/slog"
	"mime"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/workspace"
)

// ChatPath names a chat in a route.
type ChatPath struct {
	ID string `path:"id"`
}

func (p *ChatPath) chatID() operation.ChatID { return operation.ChatID{ID: p.ID} }

// A NewChat is a chat to create.
type NewChat struct {
	chat.Draft
	Directory string `json:"project,omitempty" doc:"A repository on the daemon's machine, which the agent may clone. Only an admin's counts."`
}

// A NewMessage is a message to send to a chat.
type NewMessage struct {
	Text         string `json:"text"`
	BusyBehavior string `json:"busy_behavior,omitempty" enum:"queue,interrupt"`
}

// A ChatModel is the model to give a chat.
type ChatModel struct {
	ModelConfigID string `json:"model_config_id" minLength:"1"`
}

type queuedMessagePath struct {
	ChatPath
	Message string `path:"message" doc:"The queued_id that sending gave, or an id from the queue of the newest page."`
}

type chatQuery struct {
	Labels          []string `query:"label,explode" doc:"NAME=VALUE. A chat must have each."`
	Query           string   `query:"query" doc:"Text that was said in the chat."`
	IncludeArchived bool     `query:"include_archived"`
	Limit           int      `query:"limit" default:"50" minimum:"1" maximum:"200"`
	Cursor          string   `query:"cursor" doc:"The next_cursor of the page before."`
}

type download struct {
	ContentType        string `header:"Content-Type"`
	ContentDisposition string `header:"Content-Disposition"`
	NoSniff            string `header:"X-Content-Type-Options"`
	Body               []byte
}

// ParseLabels reads labels that are written as NAME=VALUE.
func ParseLabels(pairs []string) (map[string]string, error) {
	labels := map[string]string{}
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, fault.Invalid.Errorf("the label %q must be written as NAME=VALUE", pair)
		}
		labels[name] = value
	}
	return labels, nil
}

type messageQuery struct {
	ChatPath
	Limit        int   `query:"limit" default:"50" minimum:"1" maximum:"200"`
	BeforeID     int64 `query:"before_id" doc:"The next_before_id of the page before."`
	IncludeTools bool  `query:"include_tools"`
}

// inChat is a request about a chat that has a body.
type inChat[T any] struct {
	ChatPath
	Body T
}

type chatFilePath struct {
	ChatPath
	Name string `path:"name"`
}

type chatStreamQuery struct {
	ChatPath
	AfterID int64 `query:"after_id" minimum:"0" doc:"Start after the message with this id."`
}

func (a *API) chatRoutes() {
	ops := a.ops.Chats
	publish(a, "chats.changed", ops.List, chat.Filter{}, func(list chat.List) chat.List { return list }, a.ops.Changes.Chats)

	route(a, endpoint{pattern: "POST /chats", summary: "Start a chat", status: http.StatusCreated}, ops.Create,
		func(r *body[NewChat]) chat.Draft {
			draft := r.Body.Draft
			draft.Project = r.Body.Directory
			return draft
		})
	jsonRoute(a, endpoint{pattern: "GET /chats", summary: "List the caller's chats, newest first"}, ops.List.Declaration,
		func(ctx context.Context, c operation.Caller, q *chatQuery) (chat.List, error) {
			labels, err := ParseLabels(q.Labels)
			if err != nil {
				return chat.List{}, err
			}
			return ops.List.Do(ctx, c, chat.Filter{Labels: labels, Query: q.Query, IncludeArchived: q.IncludeArchived, Limit: q.Limit, Cursor: q.Cursor})
		})
	route(a, endpoint{pattern: "GET /chats/{id}", summary: "Get a chat's status"}, ops.Get, (*ChatPath).chatID)
	route(a, endpoint{pattern: "GET /chats/{id}/messages", summary: "Read a page of a chat's transcript"}, ops.Messages,
		func(q *messageQuery) operation.MessageQuery {
			return operation.MessageQuery{ChatID: q.chatID(), Limit: q.Limit, BeforeID: q.BeforeID, IncludeTools: q.IncludeTools}
		})
	route(a, endpoint{pattern: "POST /chats/{id}/messages", summary: "Send a chat a message"}, ops.Send,
		func(r *inChat[NewMessage]) operation.ChatMessage {
			return operation.ChatMessage{ChatID: r.chatID(), Text: r.Body.Text, BusyBehavior: r.Body.BusyBehavior}
		})
	route(a, endpoint{pattern: "POST /chats/{id}/interrupt", summary: "End a chat's turn"}, ops.Interrupt, (*ChatPath).chatID)
	route(a, endpoint{pattern: "POST /chats/{id}/archive", summary: "Hide a chat from default lists"}, ops.Archive, (*ChatPath).chatID)
	route(a, endpoint{pattern: "POST /chats/{id}/unarchive", summary: "Bring an archived chat back"}, ops.Unarchive, (*ChatPath).chatID)
	route(a, endpoint{pattern: "PATCH /chats/{id}/limits", summary: "Change a chat's limits"}, ops.SetLimits,
		func(r *inChat[store.ChatLimits]) operation.ChatLimits {
			return operation.ChatLimits{ChatID: r.chatID(), Limits: r.Body}
		})
	route(a, endpoint{pattern: "DELETE /chats/{id}/queue/{message}", summary: "Withdraw a queued message"}, ops.Withdraw,
		func(p *queuedMessagePath) operation.QueuedMessage {
			return operation.QueuedMessage{ChatID: p.chatID(), MessageID: p.Message}
		})
	route(a, endpoint{pattern: "PUT /chats/{id}/model", summary: "Give a chat another model"}, ops.SetModel,
		func(r *inChat[ChatModel]) operation.ChatModel {
			return operation.ChatModel{ChatID: r.chatID(), ModelConfigID: r.Body.ModelConfigID}
		})
	route(a, endpoint{pattern: "GET /chats/{id}/diff", summary: "Get a chat's changes as a patch"}, ops.Diff, (*ChatPath).chatID)
	route(a, endpoint{pattern: "POST /chats/{id}/push", summary: "Commit and push a chat's work"}, ops.Push,
		func(r *inChat[*workspace.Push]) operation.ChatPush {
			return operation.ChatPush{ChatID: r.chatID(), Push: *cmp.Or(r.Body, &workspace.Push{})}
		})
	register(a, endpoint{pattern: "GET /chats/{id}/files/{name}", summary: "Download a file that a chat attached"},
		ops.File.Declaration, a.downloadChatFile)
	register(a, endpoint{pattern: "GET /chats/{id}/stream", summary: "Follow a chat as server-sent events: message, delta and status"},
		ops.Follow.Declaration, a.streamChat)
}

// downloadChatFile never lets a browser render what an agent wrote.
func (a *API) downloadChatFile(ctx context.Context, c operation.Caller, p *chatFilePath) (*download, error) {
	content, err := a.ops.Chats.File.Do(ctx, c, operation.ChatFile{ChatID: p.chatID(), Name: p.Name})
	return &download{
		ContentType:        "application/octet-stream",
		ContentDisposition: mime.FormatMediaType("attachment", map[string]string{"filename": p.Name}),
		NoSniff:            "nosniff",
		Body:               content,
	}, err
}

func (a *API) streamChat(ctx context.Context, c operation.Caller, q *chatStreamQuery) (*huma.StreamResponse, error) {
	followed, err := a.ops.Chats.Follow.Do(ctx, c, operation.FollowChat{ChatID: q.chatID(), AfterID: q.AfterID})
	if err != nil {
		return nil, err
	}
	return a.stream(func(ctx context.Context, send sender) {
		for event, err := range followed.Events(ctx) {
			switch {
			case err != nil:
				slog.Warn("a chat's stream ended", "chat", q.ID, "error", err)
			case event.Message != nil:
				send("message", event.Message)
			case event.Delta != nil:
				send("delta", event.Delta)
			default:
				send("status", event.Status)
			}
		}
	}), nil
}
