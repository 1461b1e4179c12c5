//go:build e2e && linux

package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

// A scriptedTask is a job that a model can do call by call, or in one script. Both
// must come to the same answer. $DIR stands for this project's folder.
type scriptedTask struct {
	name, script string
	// byHand makes the calls that a model would, and works the answer out as it would from their text.
	byHand func(call func(tool, arguments string) string) string
}

var scriptedTasks = []scriptedTask{
	{
		name: "which-docs-mention-a-word",
		script: `const text = r => r.content[0].text;
const paths = text(await call("files__search_files", {path: "$DIR/docs", pattern: "*.md"})).split("\n");
const texts = await Promise.all(paths.map(path => call("files__read_text_file", {path}).then(text)));
return paths.filter((_, i) => texts[i].includes("PostgreSQL")).join("\n");`,
		byHand: func(call func(string, string) string) string {
			var found []string
			for path := range strings.SplitSeq(call("files__search_files", `{"path": "$DIR/docs", "pattern": "*.md"}`), "\n") {
				if strings.Contains(call("files__read_text_file", fmt.Sprintf(`{"path": %q}`, path)), "PostgreSQL") {
					found = append(found, path)
				}
			}
			return strings.Join(found, "\n")
		},
	},
	{
		name: "a-version-from-a-lock-file",
		script: `const file = await call("files__read_text_file", {path: "$DIR/e2e/peers/package-lock.json"});
return JSON.parse(file.content[0].text).packages["node_modules/typescript"].version;`,
		byHand: func(call func(string, string) string) string {
			lock := call("files__read_text_file", `{"path": "$DIR/e2e/peers/package-lock.json"}`)
			var parsed struct {
				Packages map[string]struct{ Version string }
			}
			_ = json.Unmarshal([]byte(lock), &parsed) // Then the answers differ.
			return parsed.Packages["node_modules/typescript"].Version
		},
	},
	{
		name: "a-file-into-another-server",
		script: `const file = await call("files__read_text_file", {path: "$DIR/docs/security.md"});
await call("memory__create_entities", {entities: [{name: "by script", entityType: "doc", observations: [file.content[0].text]}]});
return "stored";`,
		byHand: func(call func(string, string) string) string {
			text := wire.Quote(call("files__read_text_file", `{"path": "$DIR/docs/security.md"}`))
			call("memory__create_entities", fmt.Sprintf(`{"entities": [{"name": "by hand", "entityType": "doc", "observations": [%s]}]}`, text))
			return "stored"
		},
	},
}

// BenchmarkScripts counts the bytes of arguments and result text that pass through a
// model with and without run_script, and times a script's start. Run it with -benchtime 1x.
func BenchmarkScripts(b *testing.B) {
	dir, err := filepath.Abs("..")
	succeed(b, err)
	memory := fmt.Sprintf(`{"command": %q, "env": {"MEMORY_FILE_PATH": %q}}`, peer(b, "mcp-server-memory"), filepath.Join(b.TempDir(), "memory"))
	s := newSite(b, daemontest.Servers("files", commandEntry(peer(b, "mcp-server-filesystem"), dir), "memory", memory)).serve()
	s.Await("files", catalog.Ready)
	s.Await("memory", catalog.Ready)
	m, passed := s.Modern("/mcp/lean"), 0
	call := func(tool, arguments string) string {
		arguments = strings.ReplaceAll(arguments, "$DIR", dir)
		text, failed := m.Call(tool, arguments)
		if failed {
			b.Fatal(text)
		}
		passed += len(arguments) + len(text)
		return text
	}
	runScript := func(script string) string {
		return call("run_script", fmt.Sprintf(`{"script": %s}`, wire.Quote(script)))
	}

	b.ReportMetric(0, "ns/op")
	for _, task := range scriptedTasks {
		passed = 0
		want := task.byHand(call)
		b.ReportMetric(float64(passed), "B/"+task.name)
		passed = 0
		if got := runScript(task.script); got != want || got == "" {
			b.Errorf("%s: the script gave %q, and the calls %q", task.name, got, want)
		}
		b.ReportMetric(float64(passed), "B/"+task.name+"-scripted")
	}

	var spaced, backToBack, bare []time.Duration
	for range 20 {
		time.Sleep(time.Second) // A model takes at least this long between two calls.
		spaced = append(spaced, timed(func() { runScript("return 1") }))
		backToBack = append(backToBack, timed(func() { runScript("return 1") }))
	}
	for range 20 {
		bare = append(bare, timed(func() { succeed(b, exec.Command(patchbay(b), "version").Run()) }))
	}
	b.ReportMetric(medianMS(spaced), "ms/start")
	b.ReportMetric(medianMS(backToBack), "ms/start-without-a-spare")
	b.ReportMetric(medianMS(bare), "ms/patchbay-version")
}
