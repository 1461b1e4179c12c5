//go:build e2e && linux

package e2e

import (
	"testing"
	"time"

	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

// BenchmarkSandboxedCall calls the same server with and without a sandbox, in
// turns. It takes its own samples, so run it with -benchtime 1x.
func BenchmarkSandboxedCall(b *testing.B) {
	s := newSite(b, daemontest.Servers("plain", fake.Script{}.Entry(), "boxed", fake.Script{}.Entry(`"sandbox": true`))).serve()
	s.Await("plain", catalog.Ready)
	s.Await("boxed", catalog.Ready)
	m := s.Modern("/mcp/all")
	times := map[string][]time.Duration{}
	for range 5000 {
		for _, server := range []string{"plain", "boxed"} {
			times[server] = append(times[server], timed(func() {
				if text, failed := m.Call(server+"__do", `{"text": "hi"}`); failed {
					b.Fatal(text)
				}
			}))
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(medianMS(times["plain"]), "ms/plain")
	b.ReportMetric(medianMS(times["boxed"]), "ms/sandboxed")
}
