package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/store"
)

// reconnectWait is how long to follow a chat through a daemon's restart.
const reconnectWait = time.Minute

// A follower prints a chat's replies on stdout, and all else on stderr.
type follower struct {
	*app
	echo  bool  // print the user's own messages too
	after int64 // the last message seen

	draft   string // the reply so far
	printed string // the part of it that is on the screen
	status  chat.Chat
}

// follow returns once the chat's turn has ended, and fails if the turn did.
func (f *follower) follow(ctx context.Context, c *client, id string) error {
	for lastHeard := time.Now(); ; {
		f.draft = "" // a new stream starts the reply again
		err := c.follow(ctx, path("/chats/%s/stream", id)+fmt.Sprint("?after_id=", f.after), func(e wire.Event) error {
			lastHeard = time.Time{}
			return f.handle(e)
		})
		if p, ok := errors.AsType[*apiError](err); ok && p.status < http.StatusInternalServerError {
			return err
		} else if err == nil || ctx.Err() != nil {
			break
		}
		if lastHeard.IsZero() {
			f.endLine()
			f.notef("Lost the daemon; trying again.")
			lastHeard = time.Now()
		} else if time.Since(lastHeard) > reconnectWait {
			return err
		}
		wake.Sleep(ctx, 500*time.Millisecond)
		if moved, err := f.connect(ctx, false); err == nil {
			c = moved
		}
	}
	f.endLine()
	switch {
	case ctx.Err() != nil:
		f.notef(`The chat goes on. Stop it with "patchbay chats interrupt %s".`, id)
	case f.status.Status == store.ChatError:
		return exitStatus(1) // its notice said why
	case !f.json:
		for _, file := range f.status.Files {
			f.notef("Attached: patchbay chats file %s %s", id, file.Name)
		}
		if f.status.Changes.Files > 0 {
			f.notef("Changed %s. To take the work: patchbay chats apply %s", describeChanges(f.status.Changes), id)
		}
	}
	return nil
}

// handle prints one event of a chat's stream. It returns errDone once the turn
// has ended.
func (f *follower) handle(e wire.Event) error {
	if f.json {
		f.printLine(map[string]json.RawMessage{e.Name: e.Data})
	}
	switch e.Name {
	case "delta":
		var d chat.Delta
		if err := json.Unmarshal(e.Data, &d); err != nil {
			return err
		}
		if d.Reset {
			f.draft = ""
		}
		f.draft += d.Text
		f.printReply(f.draft)
	case "message":
		var m chat.Message
		if err := json.Unmarshal(e.Data, &m); err != nil {
			return err
		}
		f.after, f.draft = m.ID, ""
		f.printMessage(m)
	case "status":
		f.status = chat.Chat{}
		if err := json.Unmarshal(e.Data, &f.status); err != nil {
			return err
		}
		if !f.status.Status.Busy() {
			return errDone
		}
	}
	return nil
}

// printReply prints what is new of a reply, on a new line if it began again.
func (f *follower) printReply(text string) {
	if f.json {
		return
	}
	if !strings.HasPrefix(text, f.printed) {
		f.endLine()
	}
	f.printf("%s", text[len(f.printed):])
	f.printed = text
}

func (f *follower) endLine() {
	if f.printed != "" && !strings.HasSuffix(f.printed, "\n") {
		f.printf("\n")
	}
	f.printed = ""
}

func (f *follower) printMessage(m chat.Message) {
	if m.Role == chat.RoleAssistant {
		f.printReply(m.Text)
	}
	f.endLine()
	brief := func(text string) string { return fmt.Sprintf("%.120s", strings.Join(strings.Fields(text), " ")) }
	switch {
	case f.json:
	case m.Role == chat.RoleUser && f.echo:
		f.notef("> %s", m.Text)
	case m.Role == chat.RoleNotice:
		f.notef("! %s", m.Text)
	case m.Role == chat.RoleTool && m.IsError:
		f.notef("  failed: %s", brief(m.Text))
	case m.Role == chat.RoleAssistant:
		for _, step := range m.Plan {
			f.notef("- plan: %s (%s)", brief(step.Content), step.Status)
		}
		for _, use := range chat.ToolUses([]chat.Message{m})[m.ID] {
			switch {
			case use.Command != "":
				f.notef("- $ %s", brief(use.Command))
			case use.Title != "" && use.Kind != "other":
				f.notef("- %s", brief(use.Title))
			default:
				f.notef("- %s %s", use.Name, brief(use.Arguments))
			}
		}
	}
}
