package daemon_test

import (
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/patchbay/patchbay/internal/chat/acp/acptest"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/sandbox"
	"github.com/patchbay/patchbay/internal/upstream/fake"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

func TestMain(m *testing.M) {
	fake.Main()
	acptest.Main()
	workspacetest.Agent()
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%.600q lacks %q", text, part)
		}
	}
}

// fails calls a tool, which must fail with a message that has these parts.
func fails(t testing.TB, m *daemontest.MCP, tool string, arguments any, parts ...string) {
	t.Helper()
	text, failed := m.Call(tool, arguments)
	if !failed {
		t.Errorf("%s succeeded: %.200s", tool, text)
	}
	contains(t, text, parts...)
}

// lines returns the words in a file, and none if it is missing.
func lines(path string) []string {
	data, _ := os.ReadFile(path)
	return strings.Fields(string(data))
}

func touch(t testing.TB, path string) {
	t.Helper()
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
}

func needSandbox(t *testing.T) {
	t.Helper()
	if reason := sandbox.Detect().Unconfined; reason != "" {
		t.Skip(reason)
	}
}
