//go:build e2e

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/daemon"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/servers"
)

// clientMetadataURL is the client id that the suite expects. Nobody fetches it.
const clientMetadataURL = "https://conformance-test.local/client-metadata.json"

// maxSignIns is the patience of the person whom this program plays. Patchbay
// never starts a sign-in by itself.
const maxSignIns = 3

var errSignIn = errors.New("the daemon asks for a sign-in")

func needsSignIn(ctx context.Context, d *daemon.Daemon) bool {
	caller := &gateway.Caller{Identity: auth.Anonymous(), Route: gateway.Route{Server: "s"}}
	s, err := d.Gateway.Discover(ctx, caller).Server("s")
	return err == nil && s.State == catalog.NeedsAuth
}

func asksToSignIn(result *mcp.CallToolResult) bool {
	if !result.IsError || len(result.Content) == 0 {
		return false
	}
	text, ok := result.Content[0].(*mcp.TextContent)
	return ok && strings.Contains(text.Text, "patchbay servers login")
}

// signIn does what `patchbay servers login --shared` and a browser do.
func signIn(ctx context.Context, d *daemon.Daemon, home daemon.Home) error {
	token, err := os.ReadFile(home.TokenFile())
	if err != nil {
		return err
	}
	admin, err := d.Auth.Authenticate(ctx, strings.TrimSpace(string(token)))
	if err != nil {
		return err
	}
	address, err := d.Accounts.BeginLogin(ctx, admin, servers.Account{Server: "s", Shared: true})
	if err != nil {
		return err
	}
	resp, err := http.Get(address) // The suite agrees at once, and redirects to the daemon.
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if page, _ := io.ReadAll(resp.Body); resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", resp.Status, page)
	}
	return nil
}
