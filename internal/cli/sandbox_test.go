package cli

import (
	"path/filepath"
	"testing"

	"github.com/patchbay/patchbay/internal/sandbox"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

func TestSandboxCommands(t *testing.T) {
	system := sandbox.Detect()
	if system.Unconfined != "" {
		t.Skip(system.Unconfined)
	}
	d := startDaemonFor(t, "{}")
	expect(t, 0, words("doctor"), "sandbox: The layer is "+string(system.Layer))
	dir := t.TempDir()
	t.Chdir(dir)
	add := func(status int, flags string, parts ...string) {
		t.Helper()
		expect(t, status, append(words("servers add "+flags+" --"), fake.Script{}.Command()...), parts...)
	}

	add(0, "boxed --sandbox", "boxed: Connected")
	expect(t, 0, words("tools call boxed__do"), `"HOME":"`+d.Options.Home.Path("servers"))
	add(0, "granted --sandbox-write . --sandbox-read docs --sandbox-egress none", "granted: Connected")
	expect(t, 0, words("servers quarantine granted"))
	expect(t, 0, words("servers diff granted"), `"`+filepath.Join(dir, "docs")+`"; write a home of its own, "`+dir+`"; and reach no network`)
	add(1, "wrong --sandbox-egress https://a.test", "without a scheme")
	expect(t, 1, words("servers add remote http://127.0.0.1:9/mcp --sandbox"), `needs a "command"`)

	d.As("ann", store.RoleMember, store.Scope{}).API("POST /servers", `{"name": "anns", "entry": `+fake.Script{}.Entry()+`}`, nil)
	expect(t, 0, words("servers approve anns --no-sandbox --yes"), "It is sandboxed", "anns: Connected")
	expect(t, 0, words("servers quarantine anns"))
	expect(t, 0, words("servers diff anns"), "It is not sandboxed")
}
