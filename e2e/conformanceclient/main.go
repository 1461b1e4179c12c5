//go:build e2e

// Command conformanceclient is what the conformance suite runs as the client
// under test. It puts the suite's server behind a real daemon, and uses all
// that the server offers through it, so the suite sees Patchbay's own requests.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/daemon"
)

// A scenario is what the suite tells a client beyond the URL.
type scenario struct {
	ToolCalls    []call      `json:"toolCalls"`
	ClientID     string      `json:"client_id"`
	ClientSecret config.Text `json:"client_secret"`
}

type call struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
}

func main() {
	if err := run(context.Background(), os.Args[len(os.Args)-1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string) (err error) {
	var s scenario
	if text := os.Getenv("MCP_CONFORMANCE_CONTEXT"); text != "" {
		if err := json.Unmarshal([]byte(text), &s); err != nil {
			return err
		}
	}
	dir, err := os.MkdirTemp("", "patchbay-conformance")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	home := daemon.Home(dir)
	entry := config.Server{
		URL:   url,
		OAuth: config.OAuth{ClientID: config.Text(s.ClientID), ClientSecret: s.ClientSecret, ClientMetadataURL: clientMetadataURL},
	}
	if err := os.WriteFile(home.Path("config.json"), fmt.Appendf(nil, `{"mcpServers": {"s": %s}}`, wire.Marshal(entry)), 0o600); err != nil {
		return err
	}
	d, err := daemon.Start(ctx, daemon.Options{Home: home, Listen: "127.0.0.1:0", NoAuth: true})
	if err != nil {
		return err
	}
	defer func() { d.Stop(); err = errors.Join(err, d.Wait()) }()

	for signIns := 0; ; signIns++ {
		err = visit(ctx, d, s)
		if !errors.Is(err, errSignIn) || signIns == maxSignIns {
			return err
		}
		if err := signIn(ctx, d, home); err != nil {
			return err
		}
	}
}

// visit connects to the daemon as an MCP client, and uses the suite's server.
func visit(ctx context.Context, d *daemon.Daemon, s scenario) error {
	if needsSignIn(ctx, d) {
		return errSignIn
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "conformance", Version: "1"}, &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{}}, nil
		},
	})
	session, err := client.Connect(ctx, &mcp.StreamableClientTransport{Endpoint: d.URL() + "/mcp/servers/s"}, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	return useEverything(ctx, session, s.ToolCalls)
}

// useEverything makes the given calls, or else calls every tool, and then gets
// every prompt and resource.
func useEverything(ctx context.Context, session *mcp.ClientSession, calls []call) error {
	offers := session.InitializeResult().Capabilities
	var errs []error
	if calls == nil && offers.Tools != nil {
		for tool, err := range session.Tools(ctx, nil) {
			if err != nil {
				return err
			}
			calls = append(calls, call{Name: tool.Name, Arguments: json.RawMessage(`{"a": 2, "b": 3}`)})
		}
	}
	for _, c := range calls {
		// The suite judges the requests, and not every scenario answers them.
		if result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: c.Name, Arguments: c.Arguments}); err != nil {
			log.Printf("%s: %v", c.Name, err)
		} else if asksToSignIn(result) {
			return errSignIn
		}
	}
	if offers.Prompts != nil {
		for prompt, err := range session.Prompts(ctx, nil) {
			if err == nil {
				_, err = session.GetPrompt(ctx, &mcp.GetPromptParams{Name: prompt.Name})
			}
			errs = append(errs, err)
		}
	}
	if offers.Resources != nil {
		for resource, err := range session.Resources(ctx, nil) {
			if err == nil {
				_, err = session.ReadResource(ctx, &mcp.ReadResourceParams{URI: resource.URI})
			}
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
