package daemon_test

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

// everyServer runs f against each kind of server, named "s", with clients of
// both eras.
func everyServer(t *testing.T, script fake.Script, f func(t *testing.T, m *daemontest.MCP, modernServer bool)) {
	modern, old := script, script
	modern.Modern, old.Version = true, "2024-11-05"
	for name, entry := range map[string]func(*testing.T) string{
		"legacy stdio": func(*testing.T) string { return script.Entry() },
		"legacy HTTP":  func(t *testing.T) string { return script.Serve(t).Entry() },
		"legacy SSE":   func(t *testing.T) string { return `{"url": "` + old.Serve(t).URL + `/sse"}` },
		"modern stdio": func(*testing.T) string { return modern.Entry() },
		"modern HTTP":  func(t *testing.T) string { return modern.Serve(t).Entry() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := daemontest.Start(t, daemontest.Servers("s", entry(t)))
			for era, connect := range map[string]func(daemontest.Client, string) *daemontest.MCP{
				"legacy client": daemontest.Client.Legacy, "modern client": daemontest.Client.Modern,
			} {
				t.Run(era, func(t *testing.T) {
					c := d.As(era, store.RoleMember, store.Scope{})
					c.T = t
					f(t, connect(c, "/mcp/all"), name[0] == 'm')
				})
			}
		})
	}
}

func TestEveryFeatureCrossesEveryPairing(t *testing.T) {
	t.Parallel()
	script := fake.Script{Name: "s", Prompts: []string{"hi"}, Resources: []string{"x://a"}, Templates: []string{"x://t/{id}"}, Instructions: "Be brief."}
	everyServer(t, script, func(t *testing.T, m *daemontest.MCP, _ bool) {
		contains(t, wire.String(m.Hello.Get("instructions")), "Be brief.")

		const result = `{"content":[{"type":"hologram","z":1,"a":9007199254740993}],"future":[1.0]}`
		got := m.Result(wire.CallTool, daemontest.CallParams("s__do", fake.Do{Result: []byte(result), Progress: 3}))
		equal(t, got.Get("resultType") != nil, m.Modern)
		equal(t, string(got.Without("resultType", "_meta").Raw()), result)
		progress := m.Heard(wire.NotifyProgress)
		equal(t, len(progress), 3)
		equal(t, string(progress[0].Get("progressToken")), `"p"`)
		var report fake.Report
		m.CallInto("s__do", `{"z":9007199254740993,"a":1e400}`, &report)
		contains(t, string(report.Params), `"name":"do","arguments":{"z":9007199254740993,"a":1e400}`)

		m.Name = t.Name()
		for _, method := range []string{wire.Elicit, wire.Sample, wire.ListRoots} {
			before := len(m.Heard(wire.NotifyProgress))
			contains(t, string(m.Report("s__do", fake.Do{Progress: 1, Ask: method}).Answer), m.Name)
			equal(t, len(m.Heard(wire.NotifyProgress)) > before, true)
		}

		m.Meta = (wire.Object{wire.Field(wire.MetaLogLevel, wire.Quote("warning"))})
		if !m.Modern {
			m.Result(wire.SetLevel, `{"level":"warning"}`)
		}
		m.Call("s__do", fake.Do{Log: "info", Text: "quiet"})
		m.Call("s__do", fake.Do{Log: "error", Text: "loud"})
		equal(t, len(m.Heard(wire.NotifyLog)), 1)

		contains(t, string(m.Result(wire.GetPrompt, `{"name":"s__hi"}`).Raw()), `"s hi"`)
		contains(t, string(m.Result(wire.Complete, `{"ref":{"type":"ref/prompt","name":"s__hi"}}`).Raw()), `\"name\":\"hi\"`)
		equal(t, m.Names(wire.ListTemplates, "resourceTemplates", "uriTemplate"), []string{"x://t/{id}"})
		read := m.Result(wire.ReadResource, `{"uri":"x://t/7"}`)
		contains(t, string(read.Raw()), "s x://t/7")
		equal(t, wire.String(read.Get("cacheScope")) == "private", m.Modern)

		if m.Modern {
			filter := wire.Raw(`{"notifications":{"toolsListChanged":true,"resourceSubscriptions":["x://a"]}}`)
			go m.Exchange(t.Context(), wire.Listen, wire.Split(filter)) //nolint:errcheck // It ends with the test.
			m.AwaitHeard(wire.NotifyListening, 1)
		} else {
			m.Result(wire.Subscribe, `{"uri":"x://a"}`)
		}
		added := fmt.Sprint("new_", m.Modern)
		daemontest.Eventually(t, "the update is heard", func() bool { // The server's own stream may still be opening.
			m.Call("s__do", fake.Do{Update: "x://a", SetTools: fake.Tools("do", added), Announce: 1})
			return len(m.Heard(wire.NotifyResourceUpdated)) > 0
		})
		m.AwaitHeard(wire.NotifyToolsChanged, 1)
		equal(t, m.Tools("s__"), []string{"s__do", "s__" + added})
	})
}

func TestCancellationReachesTheServer(t *testing.T) {
	t.Parallel()
	everyServer(t, fake.Script{}, func(t *testing.T, m *daemontest.MCP, _ bool) {
		before := m.Report("s__do", fake.Do{}).Cancelled
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		answered := make(chan *wire.Message)
		go func() {
			answer, _ := m.Exchange(ctx, wire.CallTool, wire.Split(wire.Raw(
				daemontest.CallParams("s__do", fake.Do{Progress: 1, WaitFor: filepath.Join(t.TempDir(), "never")}))))
			answered <- answer
		}()
		m.AwaitHeard(wire.NotifyProgress, 1)
		if m.Modern {
			cancel()
		} else {
			m.Send(wire.Cancellation(wire.Int(3), "enough"))
		}
		equal(t, <-answered, nil)
		daemontest.Eventually(t, "the server has heard", func() bool { return m.Report("s__do", fake.Do{}).Cancelled == before+1 })
	})
}

func TestTasks(t *testing.T) {
	t.Parallel()
	tools := []json.RawMessage{[]byte(`{"name":"do","inputSchema":{"type":"object"},"execution":{"taskSupport":"required"}}`)}
	everyServer(t, fake.Script{Tools: tools}, func(t *testing.T, m *daemontest.MCP, modernServer bool) {
		m.Name = "ann"
		if m.Modern != modernServer {
			equal(t, m.Hello.Get("capabilities", "tasks"), nil)
			equal(t, m.Hello.Get("capabilities", "extensions"), nil)
			contains(t, string(m.Report("s__do", fake.Do{Task: true, Ask: wire.Elicit}).Answer), "ann")
			return
		}
		m.Meta = wire.Object{wire.Field(wire.MetaCapabilities, wire.Raw(`{"extensions":{"`+wire.TasksExtension+`":{}}}`))}
		created := m.Result(wire.CallTool, `{"name":"s__do","arguments":{"task":true,"text":"done"},"task":{}}`)
		task := `{"taskId":` + string(created.Get("taskId")) + string(created.Get("task", "taskId")) + `}`
		contains(t, string(m.Result(wire.GetTask, task).Raw()), "completed", "done")
		if !m.Modern {
			contains(t, wire.ResultText(m.Result(wire.TaskResult, task)), "done")
			equal(t, len(m.Names(wire.ListTasks, "tasks", "taskId")), 1)
		}
	})
}
