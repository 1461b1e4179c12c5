package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/workspace"
)

func chatsCommand(a *app) *cobra.Command {
	verb := func(verb, short string) *cobra.Command {
		return a.command(verb+" CHAT", short, cobra.ExactArgs(1), func(ctx context.Context, c *client, args []string) error {
			return a.changeChat(ctx, c, http.MethodPost, path("/chats/%s/%s", args[0], verb), nil)
		})
	}
	return group("chats", "Delegate tasks to a server-side agent",
		chatsNewCommand(a), chatsListCommand(a), chatsShowCommand(a), chatsSendCommand(a), chatsLimitCommand(a),
		a.command("follow CHAT", "Print a chat as it goes on, until its turn ends", cobra.ExactArgs(1),
			func(ctx context.Context, c *client, args []string) error {
				return (&follower{app: a, echo: true}).follow(ctx, c, args[0])
			}),
		a.command("diff CHAT", "Print a chat's changes as a patch", cobra.ExactArgs(1), a.diffChat),
		a.command("apply CHAT", "Merge a chat's changes into the checkout in this directory", cobra.ExactArgs(1), a.applyChat),
		chatsPushCommand(a),
		a.command("withdraw CHAT [MESSAGE]", "Take a message out of a chat's queue: the one with an id, or else the newest",
			cobra.RangeArgs(1, 2), a.withdrawMessage),
		a.command("model CHAT MODEL", "Give a chat another model", cobra.ExactArgs(2), func(ctx context.Context, c *client, args []string) error {
			return a.changeChat(ctx, c, http.MethodPut, path("/chats/%s/model", args[0]), api.ChatModel{ModelConfigID: args[1]})
		}),
		verb("interrupt", "End a chat's turn, and keep what it wrote"),
		verb("archive", "Hide a chat from lists, and stop a workspace that it created"),
		verb("unarchive", "Bring an archived chat back"),
		a.command("file CHAT NAME", "Write a file that a chat attached to standard output", cobra.ExactArgs(2),
			func(ctx context.Context, c *client, args []string) error {
				body, err := c.open(ctx, http.MethodGet, path("/chats/%s/files/%s", args...), nil)
				if err != nil {
					return err
				}
				defer body.Close()
				if terminalWidth(a.stdout) == 0 {
					_, err = io.Copy(a.stdout, body)
					return err
				}
				content, err := io.ReadAll(body)
				a.printf("%s", content)
				return err
			}),
	)
}

func (a *app) changeChat(ctx context.Context, c *client, method, path string, in any) error {
	var status chat.Chat
	if err := c.do(ctx, method, path, in, &status); err != nil {
		return err
	}
	return a.show(status, func() { a.notef("%s is %s.", status.ID, chatState(status).text) })
}

// messageFromArgs joins arguments into a message, or reads one from standard input for "-".
func (a *app) messageFromArgs(args []string) (string, error) {
	if len(args) != 1 || args[0] != "-" {
		return strings.Join(args, " "), nil
	}
	data, err := io.ReadAll(a.stdin)
	data, _ = textfile.Decode(data)
	return strings.ReplaceAll(string(data), "\r\n", "\n"), err
}

func chatsNewCommand(a *app) *cobra.Command {
	var (
		draft  api.NewChat
		labels []string
		detach bool
	)
	cmd := a.command("new PROMPT", "Start a chat, and print the reply as it arrives", cobra.MinimumNArgs(1),
		func(ctx context.Context, c *client, args []string) (err error) {
			draft.Labels, err = api.ParseLabels(labels)
			if err != nil {
				return usageError{error: err}
			}
			draft.Prompt, err = a.messageFromArgs(args)
			if err != nil {
				return err
			}
			if dir, err := os.Getwd(); err == nil && !c.remote {
				draft.Directory = workspace.GitRoot(dir)
			}
			var status chat.Chat
			if err := c.post(ctx, "/chats", draft, &status); err != nil {
				return err
			}
			if detach {
				return a.show(status, func() { a.printf("%s\n", status.ID) })
			}
			a.notef("Started %s: %s", status.ID, status.URL)
			return (&follower{app: a}).follow(ctx, c, status.ID)
		})
	cmd.Flags().StringVar(&draft.Workspace, "workspace", "", "the `WORKSPACE` to work in (default: the agent creates one when needed)")
	cmd.Flags().StringVar(&draft.ModelConfigID, "model", "", "the `MODEL` to use, from \"patchbay models list\"")
	cmd.Flags().StringVar(&draft.OrganizationID, "org", "", "the `ORGANIZATION` (default: your first)")
	cmd.Flags().StringArrayVar(&labels, "label", nil, "a label, as `NAME=VALUE`")
	cmd.Flags().BoolVarP(&detach, "detach", "d", false, "print only the chat's id, and do not wait")
	return cmd
}

func chatsSendCommand(a *app) *cobra.Command {
	var interrupt, detach bool
	cmd := a.command("send CHAT TEXT", "Send a chat a message, and print the reply as it arrives", cobra.MinimumNArgs(2),
		func(ctx context.Context, c *client, args []string) error {
			text, err := a.messageFromArgs(args[1:])
			if err != nil {
				return err
			}
			message := api.NewMessage{Text: text, BusyBehavior: chat.BusyQueue}
			if interrupt {
				message.BusyBehavior = chat.BusyInterrupt
			}
			f := &follower{app: a}
			if !detach {
				f.after, err = lastMessageID(ctx, c, args[0])
				if err != nil {
					return err
				}
			}
			var receipt chat.Receipt
			if err := c.post(ctx, path("/chats/%s/messages", args[0]), message, &receipt); err != nil {
				return err
			}
			if receipt.Queued && !interrupt {
				a.notef(`Queued until the current turn ends. Take it back with "patchbay chats withdraw %s %s".`, args[0], receipt.QueuedID)
			}
			for _, warning := range receipt.Warnings {
				a.notef("%s", warning)
			}
			if detach {
				return a.show(receipt, func() {})
			}
			return f.follow(ctx, c, args[0])
		})
	cmd.Flags().BoolVar(&interrupt, "interrupt", false, "end the current turn instead of waiting for it")
	cmd.Flags().BoolVarP(&detach, "detach", "d", false, "do not wait for the reply")
	return cmd
}

func lastMessageID(ctx context.Context, c *client, id string) (int64, error) {
	var page chat.Page
	if err := c.get(ctx, path("/chats/%s/messages", id)+"?limit=1&include_tools=true", &page); err != nil || len(page.Messages) == 0 {
		return 0, err
	}
	return page.Messages[0].ID, nil
}

func chatsLimitCommand(a *app) *cobra.Command {
	var limits store.ChatLimits
	cmd := a.command("limit CHAT", "Change a chat's limits; one that a limit stopped goes on", cobra.ExactArgs(1),
		func(ctx context.Context, c *client, args []string) error {
			return a.changeChat(ctx, c, http.MethodPatch, path("/chats/%s/limits", args[0]), limits)
		})
	cmd.Flags().Int64Var(&limits.MaxSteps, "steps", 0, "the most replies of the model in one turn")
	cmd.Flags().Int64Var(&limits.MaxTokens, "tokens", 0, "the most tokens over the whole chat")
	cmd.Flags().Float64Var(&limits.MaxSpend, "spend", 0, "the most to spend, at the model's prices")
	cmd.MarkFlagsOneRequired("steps", "tokens", "spend")
	return cmd
}

func chatsListCommand(a *app) *cobra.Command {
	var (
		labels   []string
		archived bool
		limit    int
	)
	cmd := a.command("list [TEXT]", "List your chats, or those in which some text was said", cobra.ArbitraryArgs,
		func(ctx context.Context, c *client, args []string) error {
			query := url.Values{"label": labels, "query": {strings.Join(args, " ")}, "include_archived": {fmt.Sprint(archived)}, "limit": {fmt.Sprint(limit)}}
			var list chat.List
			if err := c.get(ctx, "/chats?"+query.Encode(), &list); err != nil {
				return err
			}
			return a.show(list, func() {
				if len(list.Chats) == 0 {
					a.notef(`No chats. Start one with "patchbay chats new PROMPT".`)
					return
				}
				var rows [][]any
				for _, s := range list.Chats {
					changes, cost := "-", "-"
					if s.Changes.Files > 0 {
						changes = describeChanges(s.Changes)
					}
					if s.Usage.Spend > 0 {
						cost = fmt.Sprintf("%.4f", s.Usage.Spend)
					}
					updated := s.UpdatedAt.Local().Format(time.DateTime)
					rows = append(rows, []any{s.ID, chatState(s), cmp.Or(s.WorkspaceName, "-"), changes, cost, updated, s.Title})
				}
				a.table([]string{"ID", "STATUS", "WORKSPACE", "CHANGES", "COST", "UPDATED", "TITLE"}, rows)
				if list.NextCursor != "" {
					a.notef("There are more: raise --limit, or give some text to look for.")
				}
			})
		})
	cmd.Flags().StringArrayVar(&labels, "label", nil, "only chats with this label, as `NAME=VALUE`")
	cmd.Flags().BoolVar(&archived, "archived", false, "include archived chats")
	cmd.Flags().IntVar(&limit, "limit", chat.DefaultPage, "the most chats to list")
	return cmd
}

func chatState(c chat.Chat) cell {
	state := cell{
		text:  string(c.Status),
		color: map[store.ChatStatus]color{store.ChatRunning: green, store.ChatRequiresAction: yellow, store.ChatError: red}[c.Status],
	}
	if c.Outcome == chat.Question {
		state = cell{text: state.text + ", has a question", color: yellow}
	} else if c.Outcome != "" {
		state.text += ", " + c.Outcome
	}
	if c.Archived {
		state.text += ", archived"
	}
	return state
}

func chatsShowCommand(a *app) *cobra.Command {
	var tools bool
	cmd := a.command("show CHAT", "Print a chat's status and transcript", cobra.ExactArgs(1), func(ctx context.Context, c *client, args []string) error {
		var whole struct {
			chat.Chat
			Messages       []chat.Message       `json:"messages"`
			QueuedMessages []string             `json:"queued_messages"`
			Queue          []chat.QueuedMessage `json:"queue,omitempty"`
		}
		if err := c.get(ctx, path("/chats/%s", args[0]), &whole.Chat); err != nil {
			return err
		}
		for page := (chat.Page{HasMore: true}); page.HasMore; {
			query := fmt.Sprintf("?limit=%d&include_tools=%t&before_id=%d", chat.MaxPage, tools, page.NextBeforeID)
			page = chat.Page{}
			if err := c.get(ctx, path("/chats/%s/messages", args[0])+query, &page); err != nil {
				return err
			}
			whole.Messages = slices.Concat(page.Messages, whole.Messages)
			whole.QueuedMessages = slices.Concat(whole.QueuedMessages, page.QueuedMessages)
			whole.Queue = slices.Concat(whole.Queue, page.Queue)
		}
		return a.show(whole, func() {
			a.describeChat(whole.Chat)
			for _, m := range whole.Messages {
				if m.Text != "" {
					a.printf("\n%s: %s\n", m.Role, m.Text)
				}
				for _, step := range m.Plan {
					a.printf("\nplan: %s (%s)\n", step.Content, step.Status)
				}
				for _, call := range m.ToolCalls {
					a.printf("\ncall: %s %s\n", call.Name, call.Arguments)
				}
			}
			for _, m := range whole.Queue {
				a.printf("\nqueued: %s (%s)\n", m.Text, m.ID)
			}
		})
	})
	cmd.Flags().BoolVar(&tools, "tools", false, "include tool calls and their results")
	return cmd
}

func (a *app) describeChat(c chat.Chat) {
	usage := fmt.Sprintf("%d steps, %d tokens in, %d out", c.Usage.Steps, c.Usage.InputTokens, c.Usage.OutputTokens)
	if c.Usage.Spend > 0 {
		usage += fmt.Sprintf(", %.4f spent", c.Usage.Spend)
	}
	rows := [][]any{{"Title", c.Title}, {"Status", chatState(c)}, {"Model", c.ModelConfigID}, {"Usage", usage}, {"URL", c.URL}}
	if c.WorkspaceID != "" {
		rows = append(rows, []any{"Workspace", strings.TrimSpace(c.WorkspaceID + " " + c.WorkspaceName)})
	}
	if c.Changes.Files > 0 {
		rows = append(rows, []any{"Changes", describeChanges(c.Changes)})
	}
	for _, f := range c.Files {
		rows = append(rows, []any{"File", fmt.Sprintf("%s (%d bytes)", f.Name, f.Size)})
	}
	a.table(nil, rows)
}
