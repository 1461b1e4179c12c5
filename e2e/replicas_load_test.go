//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/upstream/fake"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

// Each kind of request whose state is on one replica is made many times at
// once, since what goes wrong between replicas does so only now and then.
func TestReplicasLoseNoAnswerUnderLoad(t *testing.T) {
	const clients, rounds = 8, 40
	const own = `"share": "session"`
	database := startPostgres(t).URL
	configuration := daemontest.Servers("stdio", fake.Script{}.Entry(own), "http", fake.Script{}.Serve(t).Entry(own), "modern",
		fake.Script{Modern: true}.Entry())
	a, b := newReplica(t, database, configuration), newReplica(t, database, configuration)
	workspacetest.Cleanup(t, a.home.Path("workspaces"))
	front := roundRobin(t, a, b)
	join([]*site{a, b}, "--public-url", front.Base)
	a.run("workspaces", "allow-unconfined") // for older kernels
	a.run("workspaces", "create", "w")

	handleIn := regexp.MustCompile(`res_[\w.]+`)
	var wg sync.WaitGroup
	for i := range clients {
		front.Token = strings.TrimSpace(a.run("tokens", "create"))
		m := front.Modern("/mcp/all")
		if i%2 == 0 {
			m = front.Legacy("/mcp/all")
		}
		m.Name = fmt.Sprint("client-", i)
		wg.Go(func() {
			for round := 0; round < rounds && !t.Failed(); round++ {
				for _, server := range []string{"stdio", "http", "modern"} {
					contains(t, string(m.Report(server+"__do", fake.Do{Ask: wire.Elicit}).Answer), m.Name)
				}
				cut := m.Result(wire.CallTool, daemontest.CallParams("call_tool_destructive", `{"name": "modern__do", "arguments": {"bytes": 40000}}`))
				rest, _ := m.Call("read_result", fmt.Sprintf(`{"handle": %q, "offset": 39990}`, handleIn.Find(cut.Get("content"))))
				contains(t, rest, "xxxxxxxxxx")
				output, _ := m.Call("workspace_exec", fmt.Sprintf(`{"workspace": "w", "command": "echo %s-%d"}`, m.Name, round))
				contains(t, output, fmt.Sprint(m.Name, "-", round))
			}
		})
	}
	wg.Wait()
}
