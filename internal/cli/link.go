package cli

import (
	"context"
	"errors"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/daemon"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/servers"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/surface/endpoint"
)

func linkCommand(a *app) *cobra.Command {
	var withToken, noBrowser bool
	cmd := &cobra.Command{Use: "link URL", Short: "Have a team's servers beside your own, in this machine's Patchbay", Args: cobra.ExactArgs(1)}
	cmd.Long = cmd.Short + ".\n\n" +
		"The team's tools keep their names, such as jira__search, and its rules, keys and log still apply.\n" +
		"A server of your own takes the place of the team's server of the same name."
	cmd.Flags().BoolVar(&withToken, "with-token", false, "read a token from stdin in place of signing in with a browser")
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "print the address without opening it")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		origin, err := config.TeamOrigin(args[0])
		if err != nil {
			return usageError{error: err}
		}
		local, err := connectWithoutLogin(ctx, true)
		if err != nil {
			return err
		}
		token, err := a.teamToken(ctx, origin, withToken, !noBrowser)
		if err != nil {
			return err
		}
		var status gateway.Status
		if err := local.do(ctx, http.MethodPut, "/link", operation.NewLink{URL: origin, Token: token}, &status); err != nil {
			return err
		}
		a.noteSavedLogin()
		if token == "" {
			return a.signInToServer(ctx, accountClient{client: local, Account: servers.Account{Server: status.Name, Shared: true}}, !noBrowser)
		}
		return a.reportServer(ctx, local, status)
	}
	return cmd
}

// teamToken returns a token that the team's Patchbay has accepted. It returns ""
// for a team without single sign-on, to which the daemon signs in as any MCP client does.
func (a *app) teamToken(ctx context.Context, origin string, fromStdin, openBrowser bool) (token string, err error) {
	if fromStdin {
		token, err = a.readSecret("Token")
	} else {
		token, err = a.signIn(ctx, origin, openBrowser)
	}
	if errors.Is(err, errNoSingleSignOn) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	var me auth.Person
	team := &client{Address: endpoint.Address{URL: origin, Token: token, Client: http.DefaultClient}, remote: true}
	if err := team.get(ctx, "/me", &me); err != nil {
		return "", err
	}
	a.notef("Signed in to %s as %s.", origin, me.Name)
	return token, nil
}

// noteSavedLogin warns that commands and clients do not reach the daemon that has the link.
func (a *app) noteSavedLogin() {
	if home, err := daemon.DefaultHome(); err == nil {
		if saved, _ := savedLogin(home); saved.URL != "" {
			a.notef(`Commands and "patchbay mcp" still go straight to %s. Run "patchbay logout" to use this machine's Patchbay.`, saved.URL)
		}
	}
}

func unlinkCommand(a *app) *cobra.Command {
	return &cobra.Command{Use: "unlink", Short: "Take the team's servers out of this machine's Patchbay", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			local, err := connectWithoutLogin(cmd.Context(), true)
			if err != nil {
				return err
			}
			return a.noteDone(local.delete(cmd.Context(), "/link"), "Unlinked.")
		}}
}
