//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"sync/atomic"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/patchbay/patchbay/internal/base/wire"
)

const sdkMarker = "go-sdk-server"

// serveSDK serves on stdio if this process was started to.
func serveSDK() bool {
	if len(os.Args) != 3 || os.Args[1] != sdkMarker {
		return false
	}
	if err := sdkServer(os.Args[2]).Run(context.Background(), &mcp.StdioTransport{}); err != nil {
		log.Print(err)
	}
	return true
}

// sdkServer has the same tools as peers/server.py, and speaks one revision.
func sdkServer(version string) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "go", Version: "1"}, &mcp.ServerOptions{SupportedProtocolVersions: []string{version}})
	add := func(name string, run func(context.Context, *mcp.CallToolRequest) string) {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: &jsonschema.Schema{Type: "object"}},
			func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				if name == "ask" && req.Params.InputResponses["name"] == nil {
					return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"name": &mcp.ElicitParams{Message: "Who?",
						RequestedSchema: &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{"name": {Type: "string"}}}}}}, nil
				}
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: run(ctx, req)}}}, nil
			})
	}
	var cancelled, grown atomic.Int64
	add("echo", func(_ context.Context, req *mcp.CallToolRequest) string { return string(req.Params.Arguments) })
	add("ask", func(_ context.Context, req *mcp.CallToolRequest) string {
		return fmt.Sprint("hello ", req.Params.InputResponses["name"].(*mcp.ElicitResult).Content["name"])
	})
	add("hang", func(ctx context.Context, req *mcp.CallToolRequest) string {
		if req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Progress: 1}) == nil {
			<-ctx.Done()
			cancelled.Add(1)
		}
		return "late"
	})
	add("cancelled", func(context.Context, *mcp.CallToolRequest) string { return fmt.Sprint(cancelled.Load()) })
	add("grow", func(context.Context, *mcp.CallToolRequest) string {
		name := fmt.Sprint("grown_", grown.Add(1))
		add(name, func(context.Context, *mcp.CallToolRequest) string { return name })
		return name
	})
	return server
}

type bearer string

func (token bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(token))
	return http.DefaultTransport.RoundTrip(r)
}

// overHTTP and overStdio are the two ways for a Go SDK client to reach a site.
func (s *site) overHTTP(route string) mcp.Transport {
	return &mcp.StreamableClientTransport{Endpoint: s.Base + route, HTTPClient: &http.Client{Transport: bearer(s.Token)}}
}

func (s *site) overStdio(flags ...string) mcp.Transport {
	return &mcp.CommandTransport{Command: s.command(append([]string{"mcp"}, flags...)...)}
}

// A goClient is a session of the Go SDK's client.
type goClient struct {
	*mcp.ClientSession
	t testing.TB
}

func connect(t testing.TB, transport mcp.Transport, version string, options *mcp.ClientOptions) goClient {
	t.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "e2e", Version: "1"}, options).
		Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: version})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { session.Close() })
	if got := session.InitializeResult().ProtocolVersion; got != version {
		t.Fatalf("agreed on %s, not %s", got, version)
	}
	return goClient{ClientSession: session, t: t}
}

// call calls a tool, which must succeed, and returns its text.
func (c goClient) call(tool, arguments string) string {
	c.t.Helper()
	result, err := c.CallTool(c.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	if err != nil {
		c.t.Fatalf("%s: %v", tool, err)
	}
	data, _ := json.Marshal(result)
	if result.IsError {
		c.t.Fatalf("%s: %s", tool, data)
	}
	return wire.ResultText(wire.Split(data))
}

func (c goClient) tools() (names []string) {
	c.t.Helper()
	for tool, err := range c.Tools(c.t.Context(), nil) {
		if err != nil {
			c.t.Fatal(err)
		}
		names = append(names, tool.Name)
	}
	return names
}
