package servers

import (
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
)

// entriesWithSecrets have "hunter" in each of their secrets, and nowhere else.
var entriesWithSecrets = []string{
	`{"command": "run", "env": {"API_TOKEN": "hunter-1", "DB": "postgres://app:hunter%2F2@db/shop"}}`,
	`{"command": "run", "args": ["--token", "hunter-3", "--api-key=hunter-4", "--header", "X-Api-Key:hunter-5"]}`,
	`{"command": "run", "args": ["--config", "{\"apiKey\": \"hunter-6\", \"port\": 80}", "a1hunter2b3c4d5e6f7"]}`,
	`{"command": "bash", "args": ["-c", "cd app && TOKEN=hunter-7 serve --password 'hunter 8'"]}`,
	`{"command": "env TOKEN=hunter-9 serve"}`,
	`{"command": "run", "env": {"API_KEY": "${API_KEY:-hunter-10}"}}`,
	`{"url": "https://example.com/s/a1hunter2b3c4d5e6f7/mcp?api_key=hunter%2B11", "headers": {"Authorization": "Bearer hunter-12"}}`,
	`{"url": "https://example.com", "oauth": {"clientId": "me", "clientSecret": "hunter-13"}, "headersCommand": "sign --key hunter-14"}`,
}

func parseEntry(t *testing.T, text string) config.Server {
	t.Helper()
	entry, err := config.ParseServer([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return entry
}

func TestAMaskedEntryHasNoSecretAndCanBeSentBack(t *testing.T) {
	for _, text := range entriesWithSecrets {
		entry := parseEntry(t, text)
		masks := masksOf("srv_test", entry)
		masked := masks.hide(entry)
		for _, shown := range []config.Server{masked, hideValues(entry)} {
			if text := string(wire.Marshal(shown)); strings.Contains(text, "hunter") {
				t.Errorf("a secret shows in %s", text)
			}
		}
		if restored, err := masks.restore(masked); err != nil || restored.Hash() != entry.Hash() {
			t.Errorf("%s came back as %s, with %v", text, wire.Marshal(restored), err)
		}
	}
}

func TestMaskingLeavesWhatAnAdminNeedsToRead(t *testing.T) {
	entry := parseEntry(t, `{"command": "npx", "args": ["-y", "@scope/abc2", "/srv/abcd"], "env": {"USE_AUTH": "true", "KEY": "${KEY}", "PASS": "abc"}}`)
	got := maskPattern.ReplaceAllString(string(wire.Marshal(masksOf("srv_test", entry).hide(entry))), "*")
	if want := `{"command":"npx","args":["-y","@scope/abc2","/srv/abcd"],"env":{"KEY":"${KEY}","PASS":"*","USE_AUTH":"true"}}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAMaskOfAnotherEntryIsRefused(t *testing.T) {
	entry := parseEntry(t, entriesWithSecrets[0])
	for _, foreign := range []config.Server{masksOf("srv_other", entry).hide(entry), hideValues(entry)} {
		if _, err := masksOf("srv_test", entry).restore(foreign); err == nil {
			t.Errorf("%s was taken", wire.Marshal(foreign))
		}
	}
}

func TestHideValuesHidesEvenASecretThatLooksLikeAWord(t *testing.T) {
	for text, want := range map[string]string{
		`{"command": "db", "args": ["-v", "-psesame", "--user", "sesame", "${MCP_S_KEY}"]}`: `{"command":"db",` +
			`"args":["-v","[redacted]","--user","[redacted]","${MCP_S_KEY}"]}`,
		`{"url": "https://sesame@example.com/sesame", "share": "user"}`: `{"url":"https://example.com/[redacted]","share":"user"}`,
	} {
		if got := string(wire.Marshal(hideValues(parseEntry(t, text)))); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
