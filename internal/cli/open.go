package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/surface/api"
)

func openCommand(a *app) *cobra.Command {
	var printOnly bool
	cmd := &cobra.Command{Use: "open", Short: "Open the dashboard, signed in", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.connect(cmd.Context(), true)
			if err != nil {
				return err
			}
			link, err := c.signInLink(cmd.Context())
			if err != nil {
				return err
			}
			return a.show(struct {
				URL string `json:"url"`
			}{URL: link}, func() {
				if printOnly {
					a.printf("%s\n", link)
					return
				}
				openInBrowser(link)
				a.printf("If no browser opens, use this link. It works once, within five minutes.\n\n  %s\n", link)
			})
		}}
	cmd.Flags().BoolVar(&printOnly, "print", false, "print only the one-time link")
	return cmd
}

func (c *client) signInLink(ctx context.Context) (string, error) {
	var link api.SignInLink
	err := c.post(ctx, "/sign-in-links", nil, &link)
	return c.URL + link.Path, err
}
