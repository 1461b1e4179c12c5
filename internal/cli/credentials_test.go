package cli

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/patchbay/patchbay/internal/config/preset"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/credentials"
	"github.com/patchbay/patchbay/internal/upstream/fake"
	"github.com/patchbay/patchbay/internal/upstream/oauth/oauthtest"
)

func TestAMemberConnectsTheirKey(t *testing.T) {
	startDaemonFor(t, "{}")
	// The preset's address is replaced, so that its host is never contacted.
	expect(t, 0, words("servers add docs --preset context7 --url "+fake.Script{}.Serve(t).URL), "Connected, 1 tool")
	expect(t, 0, words("servers add atlassian"), "credentials connect atlassian")
	expect(t, 2, words("servers add filesystem"), "directories")
	expect(t, 0, words("orgs create lab"), "lab org_")
	expect(t, 0, words("users create a.b+c@example.com --org lab"), "a.b+c@example.com member lab")
	expect(t, 0, words("orgs add default a.b+c@example.com"))
	expect(t, 0, words("users list"), "lab, default", "admin admin default")
	t.Setenv("PATCHBAY_TOKEN", expect(t, 0, words("tokens create --user a.b+c@example.com")))
	expect(t, 1, words("credentials rotate-key"), "only an admin")
	expect(t, 1, words("credentials connect docs"), "standard input is empty")

	var output strings.Builder
	if Run(t.Context(), words("credentials connect docs"), strings.NewReader("\uFEFFmy-own-key\r\n"), &output, &output) != 0 ||
		strings.Contains(output.String(), "my-own-key") {
		t.Error(output.String())
	}
	expect(t, 0, words("tools call docs__do"), `"Authorization":["Bearer my-own-key"]`)
	expect(t, 0, words("credentials status"), "atlassian not connected", "docs connected yes APIKEY")
	expect(t, 0, words("credentials disconnect docs"))
	expect(t, 0, words("credentials status docs --json"), `"connected": false`)
}

func TestLoginByPasting(t *testing.T) {
	web := fake.Script{}.Serve(t)
	oauthtest.Guard(t, web, oauthtest.Settings{})
	startDaemonFor(t, daemontest.Servers("s", web.Entry()))
	say, await := converse(t, "servers", "login", "s")
	redirect := oauthtest.Agree(t, await("/authorize"), "me")
	say("http://localhost/half-an-address")
	await("does not finish this sign-in")
	say(redirect)
	await("Connected, 1 tool")
}

func TestParseFields(t *testing.T) {
	type fields = map[string]string
	for _, c := range []struct {
		takes, input string
		want         fields
	}{
		{"KEY", "abc==\n", fields{"KEY": "abc=="}},
		{"KEY", "key=abc==", fields{"key": "abc=="}},
		{"KEY", "1234567", fields{"KEY": "1234567"}},
		{"KEY", `{"type": "service_account"}`, fields{"KEY": `{"type": "service_account"}`}},
		{"KEY", "-----BEGIN\r\nabc\r\n", fields{"KEY": "-----BEGIN\nabc"}},
		{"KEY", `{"fields": {"key": "abc"}}`, fields{"key": "abc"}},
		{"KEY", `{"key": "a//b",} // mine`, fields{"key": "a//b"}},
		{"KEY PORT", `{"key": "abc", "port": 80}`, fields{"key": "abc", "port": "80"}},
		{"KEY PORT", "# mine\r\nexport MCP_S_KEY='a b'\r\n\r\nport = 80", fields{"KEY": "a b", "port": "80"}},
		{"KEY PORT", "abc\n80\n", fields{"KEY": "abc", "PORT": "80"}},
		{"KEY PORT", "hunter22", nil},
	} {
		status := credentials.Status{ServerName: "s"}
		for _, name := range words(c.takes) {
			status.Fields = append(status.Fields, preset.Field{Name: name})
		}
		got, err := parseFields(c.input, status)
		if !cmp.Equal(got, c.want) || (err != nil) != (c.want == nil) || err != nil && strings.Contains(err.Error(), c.input) {
			t.Errorf("%q gave %q, %v", c.input, got, err)
		}
	}
}
