package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/workspace"
)

// configuredAuthor returns the user's own git identity, for a daemon that runs
// elsewhere and cannot read it.
func configuredAuthor(ctx context.Context, c *client) store.Author {
	if !c.remote || homeToken(c.URL) != "" {
		return store.Author{}
	}
	read := func(key string) string {
		value, _ := exec.CommandContext(ctx, "git", "config", key).Output() // It may be unset, and git missing.
		return strings.TrimSpace(string(value))
	}
	return store.Author{Name: read("user.name"), Email: read("user.email")}
}

func fetchCommand(a *app) *cobra.Command {
	return a.command("fetch WORKSPACE", "Bring a workspace's origin/* up to date, with your credential", cobra.ExactArgs(1),
		func(ctx context.Context, c *client, args []string) error {
			var fetched workspace.Fetched
			if err := c.post(ctx, path("/workspaces/%s/fetch", args[0]), nil, &fetched); err != nil {
				return err
			}
			if fetched.Warning != "" {
				a.notef("%s", fetched.Warning)
			}
			return a.show(fetched, func() { printFetched(a, fetched) })
		})
}

func printFetched(a *app, fetched workspace.Fetched) {
	if len(fetched.Updated) == 0 {
		a.printf("Already up to date with %s\n", fetched.Repo)
		return
	}
	var rows [][]any
	for _, update := range fetched.Updated {
		rows = append(rows, []any{update.Ref, fmt.Sprintf("%.12s", cmp.Or(update.From, "(new)")), fmt.Sprintf("%.12s", cmp.Or(update.To, "(deleted)"))})
	}
	a.table([]string{"REF", "FROM", "TO"}, rows)
	if fetched.Truncated {
		a.notef("More were updated than are listed.")
	}
}

func (a *app) diffWorkspace(ctx context.Context, c *client, args []string) (err error) {
	var d workspace.Diff
	if err := c.get(ctx, path("/workspaces/%s/diff?", args[0])+url.Values{"paths": args[1:]}.Encode(), &d); err != nil {
		return err
	}
	if a.json || terminalWidth(a.stdout) > 0 {
		return a.show(d, func() { a.printf("%s", d.Patch()) })
	}
	_, err = io.WriteString(a.stdout, d.Patch()) // byte for byte, or it would not apply
	return err
}

func pushCommand(a *app) *cobra.Command {
	var push workspace.Push
	cmd := a.command("push WORKSPACE", "Push a workspace's branch to the repository that it came from", cobra.ExactArgs(1),
		func(ctx context.Context, c *client, args []string) error {
			return a.push(ctx, c, path("/workspaces/%s/push", args[0]), push)
		})
	cmd.Flags().StringVarP(&push.Message, "message", "m", "", "first commit all changes, with this `MESSAGE`")
	cmd.Flags().StringVar(&push.Branch, "branch", "", "push to the branch `NAME`, instead of the workspace's own")
	cmd.Flags().BoolVarP(&push.Force, "force", "f", false, "replace what was pushed before")
	return cmd
}

// push pushes through a workspace's or a chat's route, and says where the work went.
func (a *app) push(ctx context.Context, c *client, route string, push workspace.Push) error {
	var pushed workspace.Pushed
	if err := c.post(ctx, route, push, &pushed); err != nil {
		return err
	}
	if pushed.Unpushed != "" {
		a.notef("Still only in the workspace: %s. --message commits changes before it pushes.", pushed.Unpushed)
	}
	return a.show(pushed, func() {
		a.printf("Pushed %.12s to %s in %s\n", pushed.Commit, pushed.Branch, pushed.Repo)
		if pushed.PullRequestURL != "" {
			a.printf("To open a pull request: %s\n", pushed.PullRequestURL)
		}
	})
}

func gitCredentialCommand(a *app) *cobra.Command {
	var remove bool
	cmd := a.command("credential HOST", "Store the token with which private repositories are cloned and pushed for you", cobra.ExactArgs(1),
		func(ctx context.Context, c *client, args []string) error {
			var credential string
			if !remove {
				var err error
				credential, err = a.readSecret("Token, or USER:PASSWORD, for " + args[0])
				if err != nil {
					return err
				}
			}
			return c.do(ctx, http.MethodPut, "/git/credentials", api.GitCredential{Host: args[0], Credential: credential}, nil)
		})
	cmd.Flags().BoolVar(&remove, "remove", false, "forget the stored one")
	return cmd
}
