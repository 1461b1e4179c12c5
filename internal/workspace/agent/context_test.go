//go:build unix

package agent

import (
	"os"
	"path/filepath"
	"testing"

	"connectrpc.com/connect"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/patchbay/patchbay/internal/workspace/sources"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

func TestContext(t *testing.T) {
	t.Parallel()
	ctx, dir, home, socket := t.Context(), t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "agent.sock")
	save := func(name, text string) {
		must(0, os.MkdirAll(filepath.Dir(name), 0o755))(t)
		must(0, os.WriteFile(name, []byte(text), 0o644))(t)
	}
	save(filepath.Join(dir, ".mcp.json"), `{"mcpServers":{"db":{"command":"db"}}}`)
	save(filepath.Join(dir, "api", "AGENTS.md"), "# API")
	tracker := must(sources.Open(sources.Options{Dir: dir, Home: home}))(t)
	tracker.SetServers(map[string]sources.ServerState{"db": {Tools: []sources.Tool{{Name: "q", Description: "Asks", InputSchema: []byte(`{}`)}}}})
	server, ln := must(New(Options{Dir: dir, Context: tracker}))(t), must(Listen(socket))(t)
	served := make(chan error)
	go func() { served <- server.Serve(ctx, ln) }()
	t.Cleanup(func() { must(0, <-served)(t) })
	c := NewClient(dialer(socket), "")

	added := must(c.AddContextSource(ctx, &agentv1.AddContextSourceRequest{Path: "~/team"}))(t).Source
	found := must(c.GetContextSource(ctx, &agentv1.GetContextSourceRequest{Path: filepath.Join(home, "team")}))(t).Source
	listed := must(c.ContextSources(ctx, &agentv1.ContextSourcesRequest{}))(t).Sources
	if found.Path != added.Path || len(listed) != 4 || listed[3].Path != added.Path || !listed[0].Builtin {
		t.Errorf("added %v, found %v, listed %v", added, found, listed)
	}
	if _, err := c.AddContextSource(ctx, &agentv1.AddContextSourceRequest{Path: ".."}); connect.CodeOf(err) != connect.CodeInvalidArgument {
		t.Errorf("adding a path out of bounds: %v", err)
	}

	watch := must(c.WatchContext(ctx, &agentv1.WatchContextRequest{}))(t)
	defer watch.Close()
	if !watch.Receive() || watch.Msg().Snapshot.Version != 2 {
		t.Fatalf("first snapshot: %v, %v", watch.Msg(), watch.Err())
	}
	save(filepath.Join(home, "team", "ship", "notes.md"), "Notes")
	save(filepath.Join(home, "team", "ship", "SKILL.md"), "---\ndescription: Ships\n---\nSteps")
	for watch.Receive() && watch.Msg().Snapshot.Resources[1].Content != "Steps" {
		t.Log("waiting for the skill after version", watch.Msg().Snapshot.Version)
	}
	for _, got := range []*agentv1.ContextSnapshot{
		watch.Msg().Snapshot,
		must(c.GetContextSnapshot(ctx, &agentv1.GetContextSnapshotRequest{}))(t).Snapshot,
		must(c.ResyncContext(ctx, &agentv1.ResyncContextRequest{}))(t).Snapshot,
	} {
		if diff := cmp.Diff(tracker.Snapshot(), SnapshotFromProto(got), cmpopts.IgnoreUnexported(sources.Resource{})); diff != "" {
			t.Errorf("snapshot (-agent +client):\n%s", diff)
		}
	}
	if doc := must(c.ReadContext(ctx, &agentv1.ReadContextRequest{Name: "ship", File: "notes.md"}))(t); doc.Content != "Notes" {
		t.Errorf("support file = %v", doc)
	}

	must(c.RemoveContextSource(ctx, &agentv1.RemoveContextSourceRequest{Path: "~/team"}))(t)
	if _, err := c.GetContextSource(ctx, &agentv1.GetContextSourceRequest{Path: "~/team"}); connect.CodeOf(err) != connect.CodeNotFound {
		t.Errorf("a removed source: %v", err)
	}
}

func TestWithoutContext(t *testing.T) {
	f, ctx := serve(t), t.Context()
	refused := func(_ any, err error) {
		t.Helper()
		wantError(t, err, "failed_precondition: this agent runs without context")
	}
	refused(f.ContextSources(ctx, &agentv1.ContextSourcesRequest{}))
	refused(f.GetContextSource(ctx, &agentv1.GetContextSourceRequest{Path: "."}))
	refused(f.AddContextSource(ctx, &agentv1.AddContextSourceRequest{Path: "."}))
	refused(f.RemoveContextSource(ctx, &agentv1.RemoveContextSourceRequest{Path: "."}))
	refused(f.GetContextSnapshot(ctx, &agentv1.GetContextSnapshotRequest{}))
	refused(f.ResyncContext(ctx, &agentv1.ResyncContextRequest{}))
	refused(f.ReadContext(ctx, &agentv1.ReadContextRequest{Name: "x"}))
	watch := must(f.WatchContext(ctx, &agentv1.WatchContextRequest{}))(t)
	refused(watch.Receive(), watch.Err())
}
