package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/access/review"
	"github.com/patchbay/patchbay/internal/base/patch"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/workspace"
)

// chatWork fetches a chat's changes, and passes on what the daemon says of them.
func (a *app) chatWork(ctx context.Context, c *client, id string) (work chat.Work, err error) {
	err = c.get(ctx, path("/chats/%s/diff", id), &work)
	if work.Warning != "" {
		a.notef("%s", work.Warning)
	}
	return work, err
}

func (a *app) diffChat(ctx context.Context, c *client, args []string) error {
	work, err := a.chatWork(ctx, c, args[0])
	if err != nil {
		return err
	}
	if a.json || terminalWidth(a.stdout) > 0 {
		return a.show(work, func() { printPatch(a, work.Patch()) })
	}
	_, err = io.WriteString(a.stdout, work.Patch()) // A patch applies only if it is passed on byte for byte.
	return err
}

// printPatch prints a patch for a person at a terminal.
func printPatch(a *app, text string) {
	colors := map[patch.Kind]color{patch.Added: green, patch.Removed: red, patch.Header: dim, patch.NoNewline: dim}
	files := patch.Parse(text)
	for _, f := range files {
		fmt.Fprintln(a.stdout, a.paint(yellow, review.Visible(strings.TrimSpace(f.Path+" "+f.Remark()))))
		for line := range f.Lines() {
			if line.Kind != patch.Header {
				line.Text = string(line.Kind) + line.Text
			}
			columns := strings.Split(strings.TrimSuffix(line.Text, "\r"), "\t")
			for i := range columns {
				columns[i] = review.Visible(columns[i])
			}
			fmt.Fprintln(a.stdout, a.paint(colors[line.Kind], strings.Join(columns, "\t")))
		}
	}
	a.notef("%s", describeChanges(patch.Sum(files)))
}

func describeChanges(s patch.Stats) string {
	return fmt.Sprintf("%s, +%d -%d", english.Plural(s.Files, "file", ""), s.Additions, s.Deletions)
}

func (a *app) applyChat(ctx context.Context, c *client, args []string) error {
	work, err := a.chatWork(ctx, c, args[0])
	if err != nil {
		return err
	} else if work.Changes.Files == 0 {
		return errors.New("the chat has made no changes")
	}
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	result, err := patch.Apply(ctx, dir, patch.Version{Name: args[0], Text: work.Patch(), Start: work.Start.Patch()})
	if err != nil {
		return err
	}
	applied := struct {
		Changes patch.Stats `json:"changes"`
		patch.Result
	}{Changes: work.Changes, Result: result}
	err = a.show(applied, func() {
		a.printf("Applied %s. Nothing is staged or committed.\n", describeChanges(work.Changes))
		for _, conflict := range result.Conflicts {
			a.printf("Conflict in %s: %s.\n", conflict.Path, conflict.Detail)
		}
		for _, path := range result.LeftOver {
			a.printf("The chat's changes no longer include %s, which is left as it is here.\n", path)
		}
	})
	if err == nil && len(result.Conflicts) > 0 {
		return exitStatus(1)
	}
	return err
}

func chatsPushCommand(a *app) *cobra.Command {
	var push workspace.Push
	cmd := a.command("push CHAT", "Commit a chat's work, and push it to the repository that it came from", cobra.ExactArgs(1),
		func(ctx context.Context, c *client, args []string) error {
			return a.push(ctx, c, path("/chats/%s/push", args[0]), push)
		})
	cmd.Flags().StringVarP(&push.Message, "message", "m", "", "the commit's `MESSAGE` (default: the chat's title)")
	cmd.Flags().StringVar(&push.Branch, "branch", "", "push to the branch `NAME`, instead of the workspace's own")
	cmd.Flags().BoolVarP(&push.Force, "force", "f", false, "replace what was pushed before")
	return cmd
}

// withdrawMessage takes the message that has an id out of a chat's queue, or else the newest.
func (a *app) withdrawMessage(ctx context.Context, c *client, args []string) error {
	if len(args) == 1 {
		var page chat.Page
		if err := c.get(ctx, path("/chats/%s/messages", args[0])+"?limit=1", &page); err != nil {
			return err
		} else if len(page.Queue) == 0 {
			return errors.New("the chat has no queued message")
		}
		args = append(args, page.Queue[len(page.Queue)-1].ID)
	}
	var status chat.Chat
	if err := c.do(ctx, http.MethodDelete, path("/chats/%s/queue/%s", args...), nil, &status); err != nil {
		return err
	}
	return a.show(status, func() {
		a.notef("Withdrawn. %s still queued.", english.Plural(status.Queued, "message is", "messages are"))
	})
}
