package web

import (
	"cmp"
	"strings"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/workspace"
)

type chatList struct {
	chat.List
	filter chat.Filter
	// The choices for a new chat.
	models, workspaces input
}

func chatInPath(r request) operation.ChatID { return operation.ChatID{ID: r.PathValue("id")} }

func (d *dashboard) chatRoutes() {
	ops := d.ops.Chats
	d.page("/chats", ops.List.Declaration, d.chatsPage)
	d.page("/chats/{id}", ops.Messages.Declaration, d.chatPage)
	d.action("/chats", ops.Create.Declaration, func(r request) (outcome, error) {
		created, err := do(r, ops.Create, chat.Draft{Prompt: r.text("prompt"), ModelConfigID: r.field("model"), Workspace: r.field("workspace")})
		return outcome{Location: at("chats", created.ID)}, err
	})
	d.action("/chats/{id}/send", ops.Send.Declaration, func(r request) (outcome, error) {
		receipt, err := do(r, ops.Send, operation.ChatMessage{ChatID: chatInPath(r), Text: r.text("text")})
		return outcome{Notice: strings.Join(receipt.Warnings, " ")}, err
	})
	d.page("/chats/{id}/changes", ops.Diff.Declaration, d.chatChangesPage)
	d.action("/chats/{id}/comment", ops.Send.Declaration, d.commentOnLine)
	d.action("/chats/{id}/push", ops.Push.Declaration, d.pushChat)
	d.action("/chats/{id}/limits", ops.SetLimits.Declaration, d.setChatLimits)
	form(d, "/chats/{id}/queue/{message}/withdraw", ops.Withdraw, "", func(r request) operation.QueuedMessage {
		return operation.QueuedMessage{ChatID: chatInPath(r), MessageID: r.PathValue("message")}
	})
	form(d, "/chats/{id}/model", ops.SetModel, "", func(r request) operation.ChatModel {
		return operation.ChatModel{ChatID: chatInPath(r), ModelConfigID: r.field("model")}
	})
	form(d, "/chats/{id}/interrupt", ops.Interrupt, "", chatInPath)
	form(d, "/chats/{id}/archive", ops.Archive, "", chatInPath)
	form(d, "/chats/{id}/unarchive", ops.Unarchive, "", chatInPath)
}

func (d *dashboard) chatsPage(r request) (_ page, err error) {
	list := chatList{
		filter:     chat.Filter{Query: r.field("q"), IncludeArchived: r.isChecked("archived"), Cursor: r.field("cursor")},
		workspaces: input{name: "workspace", label: "Workspace", value: r.field("workspace"), options: []option{{label: "Let the agent create one"}}},
	}
	if list.List, err = read(r, d.ops.Chats.List, list.filter); err != nil {
		return page{}, err
	}
	if list.models, err = d.modelChoice(r); err != nil {
		return page{}, err
	}
	workspaces, err := readIfAllowed(r, d.ops.Workspaces.List, none)
	for _, w := range workspaces {
		list.workspaces.options = append(list.workspaces.options, option{value: w.Name, label: w.Name})
	}
	return page{title: "Chats", body: chatsPage(list), watch: []*wake.Signal{d.ops.Changes.Chats, d.ops.Changes.Workspaces}}, err
}

// modelChoice returns the list from which a chat's model is chosen, which starts at the default.
func (d *dashboard) modelChoice(r request) (input, error) {
	choice := input{name: "model", label: "Model"}
	models, err := readIfAllowed(r, d.ops.Models.Usable, none)
	for _, model := range models {
		label := cmp.Or(model.DisplayName, model.ID) + pick(model.Harness == "", "", " ("+model.Harness+")")
		choice.options = append(choice.options, option{value: model.ID, label: label})
		if model.IsDefault {
			choice.value = model.ID
		}
	}
	return choice, err
}

func (d *dashboard) chatChangesPage(r request) (page, error) {
	id := chatInPath(r)
	c, err := read(r, d.ops.Chats.Get, id)
	if err != nil {
		return page{}, err
	}
	work, err := read(r, d.ops.Chats.Diff, id)
	content := changes(newChangeView(work.Patch(), at("chats", c.ID, "changes"), r.FormValue("file"), pick(c.Archived, "", c.ID)))
	if err != nil {
		content = unavailable(explain(err))
	}
	c.Changes = work.Changes
	return page{title: c.Title, body: chatChangesPage(c, work.Warning, content), polls: true, watch: []*wake.Signal{d.ops.Changes.Chats}}, nil
}

func (d *dashboard) commentOnLine(r request) (outcome, error) {
	receipt, err := do(r, d.ops.Chats.Send, operation.ChatMessage{ChatID: chatInPath(r), Text: lineComment(r)})
	return outcome{Notice: pick(receipt.Queued, "Queued for the agent", "Sent to the agent")}, err
}

func (d *dashboard) pushChat(r request) (outcome, error) {
	push := workspace.Push{Message: r.text("message"), Branch: r.field("branch"), Force: r.isChecked("force")}
	pushed, err := do(r, d.ops.Chats.Push, operation.ChatPush{ChatID: chatInPath(r), Push: push})
	return outcome{result: pushResult(pushed)}, err
}

func (d *dashboard) setChatLimits(r request) (outcome, error) {
	var limits store.ChatLimits
	// The change is decided by itself. Whoever may not read the chat is only not told of an emptied field.
	c, _ := read(r, d.ops.Chats.Get, chatInPath(r))
	err := cmp.Or(
		readLimit(r, "steps", c.Limits.MaxSteps, &limits.MaxSteps),
		readLimit(r, "tokens", c.Limits.MaxTokens, &limits.MaxTokens),
		readLimit(r, "spend", c.Limits.MaxSpend, &limits.MaxSpend))
	if err == nil {
		_, err = do(r, d.ops.Chats.SetLimits, operation.ChatLimits{ChatID: chatInPath(r), Limits: limits})
	}
	return outcome{Notice: "Saved the limits"}, err
}

// readLimit is readNumber for one of a chat's limits. It refuses an emptied field, since zero would leave the limit as it is.
func readLimit[N int64 | float64](r request, name string, current N, to *N) error {
	err := readNumber(r, name, "the limit on "+name, to)
	if err == nil && *to == 0 && current != 0 {
		return fault.Invalid.Errorf("the limit on %s cannot be removed; give a higher one", name)
	}
	return err
}

func chatState(c chat.Chat) (class, label string) {
	switch {
	case c.Archived:
		return "plain", "Archived"
	case c.Status == store.ChatRunning:
		return "busy", "Working"
	case c.Status == store.ChatRequiresAction:
		return "warn", "Needs approval"
	case c.Outcome == chat.Question:
		return "warn", "Has a question"
	case c.Outcome == chat.Stopped:
		return "plain", "Stopped"
	case c.Status == store.ChatWaiting:
		return "good", "Done"
	}
	return tone(c.Status), words(c.Status)
}
