//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

func commandEntry(argv ...string) string {
	return fmt.Sprintf(`{"command": %s, "args": %s}`, wire.Quote(argv[0]), wire.Marshal(argv[1:]))
}

func urlEntry(url string) string { return fmt.Sprintf(`{"url": %q}`, url) }

// TestMatrix crosses the official SDKs' clients and servers, of both eras and
// on every transport.
func TestMatrix(t *testing.T) {
	self, _ := os.Executable()
	script, _ := filepath.Abs("peers/server.py")
	goHTTP := func(t *testing.T, version string) string {
		server := sdkServer(version)
		listener := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
			&mcp.StreamableHTTPOptions{Stateless: version == wire.Modern, PropagateRequestCancellation: true}))
		t.Cleanup(listener.Close)
		return urlEntry(listener.URL)
	}
	pythonHTTP := func(t *testing.T, transport, path string) string {
		address := freeAddress(t)
		listening(t, address, need(t, "python3"), script, transport, address)
		return urlEntry("http://" + address + path)
	}
	for _, server := range []struct {
		name, version string
		entry         func(*testing.T) string
	}{
		{"Go stdio", wire.LatestLegacy, func(*testing.T) string { return commandEntry(self, sdkMarker, wire.LatestLegacy) }},
		{"Go stdio", wire.Modern, func(*testing.T) string { return commandEntry(self, sdkMarker, wire.Modern) }},
		{"Go HTTP", wire.LatestLegacy, func(t *testing.T) string { return goHTTP(t, wire.LatestLegacy) }},
		{"Go HTTP", wire.Modern, func(t *testing.T) string { return goHTTP(t, wire.Modern) }},
		{"Python stdio", wire.LatestLegacy, func(t *testing.T) string { return commandEntry(need(t, "python3"), script, "stdio") }},
		{"Python HTTP", wire.LatestLegacy, func(t *testing.T) string { return pythonHTTP(t, "streamable-http", "/mcp") }},
		{"Python SSE", wire.LatestLegacy, func(t *testing.T) string { return pythonHTTP(t, "sse", "/sse") }},
	} {
		t.Run(server.name+" "+server.version, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, daemontest.Servers("s", server.entry(t))).serve()
			if got := s.Await("s", catalog.Ready).Protocol; got != server.version {
				t.Fatalf("the server is spoken to in %s", got)
			}
			clients := []func() (mcp.Transport, string){
				func() (mcp.Transport, string) { return s.overHTTP("/mcp"), wire.LatestLegacy },
				func() (mcp.Transport, string) { return s.overHTTP("/mcp"), wire.Modern },
				func() (mcp.Transport, string) { return s.overStdio(), wire.LatestLegacy },
				func() (mcp.Transport, string) { return s.overStdio(), wire.Modern },
				func() (mcp.Transport, string) {
					return &mcp.SSEClientTransport{Endpoint: s.Base + "/mcp", HTTPClient: &http.Client{Transport: bearer(s.Token)}}, "2024-11-05"
				},
			}
			// Cancellations come last: for a moment after one, a shared legacy
			// server's questions are not passed to anyone else.
			var cancellations []func(int)
			for _, client := range clients {
				transport, version := client()
				cancellations = append(cancellations, exercise(t, transport, version))
			}
			for i, cancel := range cancellations {
				cancel(i + 1)
			}
		})
	}
}

// exercise tries calls, elicitation and list changes, and returns the test of
// progress and of the nth cancellation.
func exercise(t *testing.T, transport mcp.Transport, version string) func(n int) {
	t.Logf("client: %T %s", transport, version)
	var changes atomic.Int64
	hanging, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	c := connect(t, transport, version, &mcp.ClientOptions{
		ToolListChangedHandler:      func(context.Context, *mcp.ToolListChangedRequest) { changes.Add(1) },
		ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { cancel() },
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"name": version}}, nil
		},
	})
	contains(t, c.call("s__echo", `{"text":"héllo"}`), "héllo")
	contains(t, c.call("s__ask", `{}`), "hello "+version)
	var grown string
	daemontest.Eventually(t, "the change is announced", func() bool { // The SDK listens in the background.
		if grown == "" || slices.Contains(c.tools(), "s__"+grown) && changes.Load() == 0 {
			grown = c.call("s__grow", `{}`)
		}
		return changes.Load() > 0 && slices.Contains(c.tools(), "s__"+grown)
	})
	return func(n int) {
		params := &mcp.CallToolParams{Name: "s__hang"}
		params.SetProgressToken("token")
		if result, err := c.CallTool(hanging, params); err == nil {
			t.Fatalf("the call was not cancelled: %v", result)
		}
		daemontest.Eventually(t, "the server has heard", func() bool { return c.call("s__cancelled", `{}`) == fmt.Sprint(n) })
	}
}
