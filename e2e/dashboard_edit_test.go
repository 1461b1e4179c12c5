//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/upstream/fake"
)

func TestDashboardAsksWhoseKeyItIsAndEditsAnEntry(t *testing.T) {
	web := fake.Script{}.Serve(t)
	s := newSite(t, "{}").serve()
	b := signedIn(t, s)
	add := func(name string, answers ...string) {
		b.visit("/servers")
		b.click("main", "Add server")
		b.click("dialog[open]", "URL")
		b.see("dialog[open]", "Whose are the keys in it?")
		b.picture("add-server-keys")
		b.submit("Add server", append(answers, "name", name, "url", web.URL, "headers", "X-Api-Key: marker-"+name)...)
		b.see("#server-"+name, "1 tool")
	}
	add("mine")
	add("ours", "keys", "everyone")
	contains(t, s.run("servers", "show", "mine"), "${MCP_MINE_")
	shown := s.run("servers", "show", "ours")
	contains(t, shown, "[redacted:")

	b.visit("/servers/ours")
	b.see("#entry", "X-Api-Key", "[redacted:")
	b.picture("server-entry")
	b.click("#entry", "Edit")
	b.submit("Save", "entry", strings.Replace(shown, `"url"`, `"lazzy": true, "url"`, 1))
	b.see("dialog[open] [data-error]", `did you mean "lazy"`)
	b.picture("edit-server")
	b.submit("Save", "entry", strings.Replace(shown, `"url"`, `"timeout": "2m", "url"`, 1))
	b.see("#entry pre", `"timeout": "2m0s"`)
	contains(t, s.run("tools", "call", "ours__do"), "marker-ours")

	// The form starts again from what was saved.
	b.click("#entry", "Edit")
	b.until(`document.querySelector("dialog[open] textarea").value.includes("2m0s")`)
	b.submit("Save", "entry", shown)
	b.until(`!document.querySelector("#entry pre").textContent.includes("timeout")`)
}
