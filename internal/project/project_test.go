package project

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/upstream"
	"github.com/patchbay/patchbay/internal/workspace/sources"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

func TestOnlyEntriesThatCanRunAreTakenFromARepository(t *testing.T) {
	declared := []*agentv1.DeclaredServer{
		{Name: "My DB", Entry: `{"command": "db"}`},
		{Name: "my-db", Entry: `{"command": "other"}`},
		{Name: "empty", Entry: `{}`},
		{Name: "garbled", Entry: `{"command": 7}`},
		{Name: "gateway", Entry: `{"command": "patchbay", "args": ["mcp"]}`},
	}
	for i := range maxServers {
		declared = append(declared, &agentv1.DeclaredServer{Name: fmt.Sprint("s", i), Entry: `{"command": "s"}`})
	}
	entries, refused := parseDeclared(declared)
	if len(entries) != maxServers || entries["my-db"].Command != "db" {
		t.Errorf("%d entries were taken, and my-db runs %q", len(entries), entries["my-db"].Command)
	}
	want := []string{"empty", "garbled", "my-db", fmt.Sprint("s", maxServers-1)}
	if got := slices.Sorted(maps.Keys(refused)); !slices.Equal(got, want) {
		t.Errorf("%v were refused, want %v", got, want)
	}
}

func TestAnOverviewHasOnlyWhatGovernsThePath(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	repo := workspacetest.Repository(t, map[string]string{
		"AGENTS.md":            "Run the tests.",
		"web/AGENTS.md":        "# Web\nUse tabs.",
		"skills/ship/SKILL.md": "---\nname: ship\ndescription: Ships it.\n---\nTag first.",
	})
	tracker, err := OpenTracker(repo, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for path, wantNested := range map[string]bool{"": false, "api/main.go": false, "web/app.js": true} {
		overview, err := Overview(t.Context(), Local{Tracker: tracker}, path)
		text := fmt.Sprint(overview.Resources)
		hasNested := strings.Contains(text, "Use tabs.")
		if err != nil || !strings.Contains(text, "Run the tests.") || strings.Contains(text, "Tag first.") || hasNested != wantNested {
			t.Errorf("the overview for %q is %s: %v", path, text, err)
		}
	}
	if skill, err := tracker.Snapshot().Read(sources.Query{Name: "ship"}); err != nil || !strings.Contains(skill.Content, "Tag first.") {
		t.Errorf("an overview changed the snapshot that it was made from: %+v, %v", skill, err)
	}
}

func TestAReportSaysWhyAServerIsNotReady(t *testing.T) {
	listing := &upstream.Listing{Tools: []upstream.Item{{Name: "t", Raw: wire.Raw("{\"name\":\"t\",\"inputSchema\":{\"title\":\"\xff\"}}")}}}
	server := &catalog.Server{Handle: "db", Entry: &config.Server{}, State: catalog.Ready, Offer: catalog.NewOffer("db", listing)}
	ready := reportOf(server)
	if ready.Error != "" || len(ready.Tools) != 1 || !utf8.ValidString(ready.Tools[0].InputSchema) {
		t.Errorf("a ready server is reported as %v", ready)
	}
	server.State = catalog.Quarantined
	if report := reportOf(server); !strings.Contains(report.Error, "patchbay servers approve db") {
		t.Errorf("a quarantined server is reported as %v", report)
	}
}
