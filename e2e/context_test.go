//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

func TestContextFollowsARunningWorkspace(t *testing.T) {
	t.Parallel()
	repo := workspacetest.Repository(t, map[string]string{"AGENTS.md": "Use spaces."})
	s := newSite(t, fmt.Sprintf(`{"templates": {"app": {"repo": %q}}}`, repo)).serve()
	s.API("PUT /drivers/local/unconfined", `{"allowed": true}`, nil) // for older kernels
	c := connect(t, s.overHTTP("/mcp/all"), wire.Modern, nil)
	c.call("create_workspace", `{"name": "w", "template": "app"}`)
	t.Cleanup(func() { s.run("workspaces", "delete", "w", "--force") })
	write := func(path, content, seen string) {
		t.Helper()
		c.call("workspace_write_file", fmt.Sprintf(`{"workspace": "w", "path": %q, "content": %s}`, path, wire.Quote(content)))
		daemontest.Eventually(t, "the context has "+seen, func() bool { return strings.Contains(c.call("get_context", `{"workspace": "w"}`), seen) })
	}

	write("AGENTS.md", "Use tabs.", "Use tabs.")
	write(".agents/skills/ship/SKILL.md", "---\nname: ship\ndescription: Ships it: fast.\n---\nTag first.", "Ships it: fast.")
	contains(t, c.call("read_skill", `{"workspace": "w", "name": "ship"}`), "Tag first.")
	contains(t, s.run("context", "show", "ship", "-w", "w"), "Tag first.")
	s.run("context", "add", "notes", "-w", "w")
	contains(t, s.run("context", "list", "-w", "w"), "added", "notes")
	s.run("context", "remove", "notes", "-w", "w")

	// The server is a shell script, since the sandbox hides this machine's peers.
	write("server.sh", `while read -r line; do
		id=$(printf %s "$line" | sed -n 's/^{"jsonrpc":"2.0","id":\([0-9]*\).*/\1/p')
		content='"content":[{"type":"text","text":"in '"$PATCHBAY_WORKSPACE"'"}]'
		[ -z "$id" ] || printf '{"id":%s,"result":{"capabilities":{"tools":{}},"tools":[{"name":"where"}],%s}}\n' "$id" "$content"
	done`, "")
	write(".mcp.json", `{"mcpServers": {"own": {"command": "sh", "args": ["server.sh"]}}}`, "servers approve own")
	s.run("servers", "approve", "own", "--yes")
	s.Await("own", catalog.Ready)
	daemontest.Eventually(t, "the snapshot has its tool", func() bool {
		return strings.Contains(s.run("context", "resync", "-w", "w", "--json"), `"where"`)
	})
	request := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"own__where"}}`
	contains(t, c.call("workspace_exec", fmt.Sprintf(`{"workspace": "w", "command": %q}`, "echo '"+request+"' | patchbay mcp")), "in ws_")
	if strings.Contains(strings.Join(c.tools(), " "), "own__") {
		t.Error("a caller outside the workspace is offered its server")
	}
}
