//go:build e2e

package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

// conformance runs the official suite, which fails if a required scenario does.
func conformance(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.Command(peer(t, "conformance"), args...)
	cmd.Dir = t.TempDir()
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output[max(0, len(output)-8000):])
	}
	return string(output)
}

func TestConformanceAsAServer(t *testing.T) {
	t.Parallel()
	fixtures := build(t, "github.com/modelcontextprotocol/go-sdk/conformance/everything-server")
	overHTTP := func(t *testing.T, stateless string) string {
		address := freeAddress(t)
		listening(t, address, fixtures, "-http="+address, "-stateless="+stateless)
		return urlEntry("http://" + address)
	}
	for _, run := range []struct {
		name, revision string
		required       int
		entry          func(*testing.T) string
	}{
		{name: "HTTP", revision: wire.LatestLegacy, required: 30, entry: func(t *testing.T) string { return overHTTP(t, "false") }},
		{name: "HTTP", revision: wire.Modern, required: 37, entry: func(t *testing.T) string { return overHTTP(t, "true") }},
		{
			name:     "stdio",
			revision: wire.LatestLegacy,
			required: 30,
			entry:    func(*testing.T) string { return `{"command": "` + fixtures + `", "protocol": "legacy"}` },
		},
		{name: "stdio", revision: wire.Modern, required: 37, entry: func(*testing.T) string { return commandEntry(fixtures) }},
	} {
		t.Run(run.name+" "+run.revision, func(t *testing.T) {
			s := newSite(t, daemontest.Servers("s", run.entry(t))).serve("--no-auth")
			s.Await("s", catalog.Ready)
			scored, unscored, _ := strings.Cut(conformance(t, "server", "--url", s.Base+"/mcp/servers/s", "--requirements", run.revision), "Not scored for")
			if passed := strings.Count(scored, "\n✓ ") - strings.Count(unscored, " ✓ "); passed != run.required {
				t.Errorf("%d of %d required scenarios passed:\n%s", passed, run.required, scored)
			}
			if run.revision == wire.Modern {
				contains(t, unscored, "✓ http-header-validation", "✓ http-custom-header-server-validation", "✓ json-schema-2020-12")
			}
		})
	}
}

func TestConformanceAsAClient(t *testing.T) {
	t.Parallel()
	client := build(t, "./conformanceclient")
	for revision, required := range map[string]int{wire.LatestLegacy: 18, wire.Modern: 32} {
		t.Run(revision, func(t *testing.T) {
			// The suite runs all of its scenarios at once, each with a daemon.
			output := conformance(t, "client", "--command", client, "--requirements", revision, "--timeout", "120000")
			scored, unscored, _ := strings.Cut(output, "Not scored for")
			if passed := strings.Count(scored, "\n✓ ") - strings.Count(unscored, " ✓ "); passed != required {
				t.Errorf("%d of %d required scenarios passed:\n%s", passed, required, scored)
			}
		})
	}
}
