package api

import (
	"context"
	"log/slog"
	"mime"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/store"
)

// ChatPath names a chat in a route.
type ChatPath struct {
	ID string `path:"id" json:"chat_id"`
}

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

type chatQuery struct {
	Labels          []string `query:"label,explode" json:"-" doc:"NAME=VALUE. A chat must have each."`
	Query           string   `query:"query" json:"query,omitempty" doc:"Text that was said in the chat."`
	IncludeArchived bool     `query:"include_archived" json:"include_archived,omitempty"`
	Limit           int      `query:"limit" json:"limit,omitempty" default:"50" minimum:"1" maximum:"200"`
	Cursor          string   `query:"cursor" json:"cursor,omitempty" doc:"The next_cursor of the page before."`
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

func (a *API) chatRoutes() {
	publish(a, "chats.changed", a.Chats.Changed(), func(ctx context.Context, by *auth.Identity) (chat.List, error) {
		if by.Scope.Agent && !a.Gateway.View(&gateway.Caller{Identity: by}).Has("list_chats") {
			return chat.List{}, fault.Forbidden.Errorf("this token may not list chats")
		}
		return a.Chats.List(ctx, by, chat.Filter{})
	})
	toolRoute(a, "create_chat", op{pattern: "POST /chats", right: auth.Use, summary: "Start a chat", status: http.StatusCreated},
		func(ctx context.Context, by *auth.Identity, in *body[NewChat]) (chat.Chat, error) {
			if by.Can(auth.Administer) {
				in.Body.Project = in.Body.Directory
			}
			return a.Chats.Create(ctx, by, in.Body.Draft)
		})
	toolRoute(a, "list_chats", op{pattern: "GET /chats", right: auth.Read, summary: "List the caller's chats, newest first"},
		func(ctx context.Context, by *auth.Identity, in *chatQuery) (chat.List, error) {
			labels, err := ParseLabels(in.Labels)
			if err != nil {
				return chat.List{}, err
			}
			return a.Chats.List(ctx, by, chat.Filter{Labels: labels, Query: in.Query, IncludeArchived: in.IncludeArchived, Limit: in.Limit, Cursor: in.Cursor})
		})
	toolRoute(a, "get_chat", op{pattern: "GET /chats/{id}", right: auth.Read, summary: "Get a chat's status"},
		func(ctx context.Context, by *auth.Identity, in *ChatPath) (chat.Chat, error) {
			return a.Chats.Get(ctx, by, in.ID)
		})
	toolRoute(a, "get_chat_messages", op{pattern: "GET /chats/{id}/messages", right: auth.Read, summary: "Read a page of a chat's transcript"},
		func(ctx context.Context, by *auth.Identity, in *struct {
			ChatPath
			Limit        int   `query:"limit" json:"limit,omitempty" default:"50" minimum:"1" maximum:"200"`
			BeforeID     int64 `query:"before_id" json:"before_id,omitempty" doc:"The next_before_id of the page before."`
			IncludeTools bool  `query:"include_tools" json:"include_tools,omitempty"`
		}) (chat.Page, error) {
			return a.Chats.Messages(ctx, by, in.ID, chat.PageRequest{Limit: in.Limit, BeforeID: in.BeforeID, IncludeTools: in.IncludeTools})
		})
	toolRoute(a, "send_chat_message", op{pattern: "POST /chats/{id}/messages", right: auth.Use, summary: "Send a chat a message"},
		func(ctx context.Context, by *auth.Identity, in *struct {
			ChatPath
			Body NewMessage
		}) (chat.Receipt, error) {
			return a.Chats.Send(ctx, by, in.ID, in.Body.Text, in.Body.BusyBehavior)
		})
	toolRoute(a, "interrupt_chat", op{pattern: "POST /chats/{id}/interrupt", right: auth.Use, summary: "End a chat's turn"},
		func(ctx context.Context, by *auth.Identity, in *ChatPath) (chat.Chat, error) {
			return a.Chats.Interrupt(ctx, by, in.ID)
		})
	for verb, summary := range map[string]string{"archive": "Hide a chat from default lists", "unarchive": "Bring an archived chat back"} {
		toolRoute(a, "archive_chat", op{pattern: "POST /chats/{id}/" + verb, right: auth.Use, summary: summary},
			func(ctx context.Context, by *auth.Identity, in *ChatPath) (chat.Chat, error) {
				return a.Chats.SetArchived(ctx, by, in.ID, verb == "archive")
			})
	}
	route(a, op{pattern: "PATCH /chats/{id}/limits", right: auth.Own, summary: "Change a chat's limits"},
		func(ctx context.Context, by *auth.Identity, in *struct {
			ChatPath
			Body store.ChatLimits
		}) (chat.Chat, error) {
			return a.Chats.SetLimits(ctx, by, in.ID, in.Body)
		})
	register(a, op{pattern: "GET /chats/{id}/files/{name}", right: auth.Read, summary: "Download a file that a chat attached"}, a.downloadChatFile)
	register(a, op{pattern: "GET /chats/{id}/stream", right: auth.Read, summary: "Follow a chat as server-sent events: message, delta and status"}, a.streamChat)
}

// downloadChatFile never lets a browser render what an agent wrote.
func (a *API) downloadChatFile(ctx context.Context, by *auth.Identity, in *struct {
	ChatPath
	Name string `path:"name"`
}) (*download, error) {
	file := &download{"application/octet-stream", mime.FormatMediaType("attachment", map[string]string{"filename": in.Name}), "nosniff", nil}
	return file, a.guard(ctx, by, "get_chat", in.ChatPath, func(ctx context.Context) (err error) {
		file.Body, err = a.Chats.File(ctx, by, in.ID, in.Name)
		return err
	})
}

func (a *API) streamChat(ctx context.Context, by *auth.Identity, in *struct {
	ChatPath
	AfterID int64 `query:"after_id" minimum:"0" doc:"Start after the message with this id."`
}) (*huma.StreamResponse, error) {
	if err := a.guard(ctx, by, "get_chat_messages", in.ChatPath, func(ctx context.Context) error {
		_, err := a.Chats.Get(ctx, by, in.ID)
		return err
	}); err != nil {
		return nil, err
	}
	return a.stream(func(ctx context.Context, send sender) {
		for e, err := range a.Chats.Follow(ctx, by, in.ID, in.AfterID) {
			switch {
			case err != nil:
				slog.Warn("a chat's stream ended", "chat", in.ID, "error", err)
			case e.Message != nil:
				send("message", e.Message)
			case e.Delta != nil:
				send("delta", e.Delta)
			default:
				send("status", e.Status)
			}
		}
	}), nil
}
