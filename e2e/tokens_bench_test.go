//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pkoukk/tiktoken-go"
	vocabularies "github.com/pkoukk/tiktoken-go-loader"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

// tokenClients have the real clients as they run by default, but with no server
// except those in $SERVERS. entry is how each writes a server's name, URL and token.
var tokenClients = []struct {
	realClient
	entry, separator string
}{
	{
		// Claude Code defers tools by default only towards Anthropic's own address.
		realClient: withSettings(realClients[0], ".claude.json", `{"mcpServers": {$SERVERS}}`, "ENABLE_TOOL_SEARCH=true"),
		entry:      `%q: {"type": "http", "url": %q, "headers": {"Authorization": "Bearer %s"}}`, separator: ",",
	},
	{
		realClient: withSettings(realClients[1], ".codex/config.toml", `
			model_provider = "scripted"
			mcp_optional_startup_grace_ms = 0
			check_for_update_on_startup = false
			analytics.enabled = false
			features = { plugins = false, apps = false }
			model_providers.scripted = { name = "Scripted", base_url = "$MODEL/v1", env_key = "SCRIPTED_KEY", wire_api = "responses" }
			$SERVERS`),
		entry: `mcp_servers.%q = { url = %q, http_headers = { Authorization = "Bearer %s" }, startup_timeout_sec = 120 }`, separator: "\n",
	},
	{
		realClient: withSettings(realClients[2], ".config/opencode/opencode.json", `{"model": "scripted/scripted", "mcp": {$SERVERS},
			"provider": {"scripted": {
				"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": "$MODEL/v1", "apiKey": "scripted"}, "models": {"scripted": {}}}}}`),
		entry: `%q: {"type": "remote", "url": %q, "headers": {"Authorization": "Bearer %s"}, "oauth": false, "timeout": 120000}`, separator: ",",
	},
}

func withSettings(client realClient, path, text string, env ...string) realClient {
	client.files, client.env = map[string]string{path: text}, slices.Concat(client.env, env)
	return client
}

// replayServers serves the tools of the first servers in a catalog of real ones, and returns their names and URLs.
func replayServers(b *testing.B, file string, count int) (names, urls []string) {
	var tools []struct {
		Server      string          `json:"server,omitempty"`
		Name        string          `json:"name"`
		Description string          `json:"description"`
		InputSchema json.RawMessage `json:"inputSchema"`
	}
	data, err := os.ReadFile(file)
	succeed(b, err)
	succeed(b, json.Unmarshal(data, &tools))
	definitions := map[string][]json.RawMessage{}
	for _, tool := range tools {
		server := tool.Server
		if definitions[server] == nil {
			names = append(names, server)
		}
		tool.Server = ""
		definition, err := json.Marshal(tool)
		succeed(b, err)
		definitions[server] = append(definitions[server], definition)
	}
	for _, name := range names[:count] {
		urls = append(urls, fake.Script{Tools: definitions[name]}.Serve(b).URL)
	}
	return names[:count], urls
}

// BenchmarkClientTokens counts what servers add to a real client's first request
// to its model, wired in directly and through Patchbay. Run it with -benchtime 1x.
func BenchmarkClientTokens(b *testing.B) {
	if os.Getenv("SEARCH_DATA") == "" {
		b.Skip("needs real tools' definitions: make bench SEARCH_DATA=DIR")
	}
	tiktoken.SetBpeLoader(vocabularies.NewOfflineLoader())
	tokenizer, err := tiktoken.GetEncoding("o200k_base")
	succeed(b, err)
	names, urls := replayServers(b, filepath.Join(os.Getenv("SEARCH_DATA"), "livemcp", "catalog.json"), 30)
	gateways := map[int]*site{}
	for _, count := range []int{3, 30} {
		var pairs []string
		for i, name := range names[:count] {
			pairs = append(pairs, name, fmt.Sprintf(`{"url": %q, "trust": "auto"}`, urls[i]))
		}
		gateways[count] = newSite(b, daemontest.Servers(pairs...)).serve()
		for _, name := range names[:count] {
			gateways[count].Await(name, catalog.Ready)
		}
	}

	for _, client := range tokenClients {
		b.Run(client.name, func(b *testing.B) {
			measure := func(entries ...string) int {
				settings := client.realClient
				settings.files = map[string]string{}
				for path, text := range client.files {
					settings.files[path] = strings.ReplaceAll(text, "$SERVERS", strings.Join(entries, client.separator))
				}
				return len(tokenizer.EncodeOrdinary(firstRequest(b, settings)))
			}
			alone := measure()
			b.ReportMetric(0, "ns/op")
			for count, s := range gateways {
				var direct []string
				for i, name := range names[:count] {
					direct = append(direct, fmt.Sprintf(client.entry, name, urls[i], "none"))
				}
				b.ReportMetric(float64(measure(direct...)-alone), fmt.Sprintf("%d-direct", count))
				for _, mode := range []string{"all", "lean"} {
					entry := fmt.Sprintf(client.entry, "patchbay", s.Base+"/mcp/"+mode, s.Token)
					b.ReportMetric(float64(measure(entry)-alone), fmt.Sprintf("%d-%s", count, mode))
				}
			}
		})
	}
}

// firstRequest runs a client, and returns its request to the model without the
// tools that it marks as deferred, which the provider keeps from the model.
func firstRequest(b *testing.B, client realClient) string {
	u := newClientUser(b, client)
	cmd := exec.CommandContext(b.Context(), u.program, client.args...)
	cmd.Dir, cmd.Env = u.project, u.env
	output, err := cmd.CombinedOutput()
	request := wire.Split(u.model.latestRequest())
	if len(request) == 0 {
		b.Fatalf("%s asked the model nothing: %v\n%s", client.name, err, output)
	}
	isDeferred := func(tool wire.Raw) bool { return wire.IsTrue(wire.Get(tool, "defer_loading")) }
	tools := slices.DeleteFunc(slices.Collect(wire.Elements(request.Get("tools"))), isDeferred)
	return string(request.With("tools", wire.Array(tools...)).Raw())
}
