package config_test

import (
	"slices"
	"testing"

	"github.com/patchbay/patchbay/internal/config"
)

func entryOf(t *testing.T, text string) *config.Server {
	t.Helper()
	s, err := config.ParseServer([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return &s
}

func TestKeysAreOnlyWhatIsSurelySecret(t *testing.T) {
	keys := entryOf(t, `{"url": "https://example.com/spaces/0f8fad5b-d9cb-469f-a165-70867728950e",
		"headers": {"Authorization": "Bearer in-a-header-0123456789"},
		"env": {"API_TOKEN": "in-the-env-0123456789", "MODEL": "some-model-mini-2026-07-18", "AUTH_MODE": "password"}}`).
		Keys(map[string]string{"apiKey": "in-a-field-0123456789", "site": "platform-team-2026.example.com"})
	slices.Sort(keys)
	if want := []string{"in-a-field-0123456789", "in-a-header-0123456789", "in-the-env-0123456789"}; !slices.Equal(keys, want) {
		t.Errorf("got %q, want %q", keys, want)
	}
}

func TestSecrets(t *testing.T) {
	found := entryOf(t, `{"url": "https://me:in-user@example.com/s/Zm9vYmFyYmF6/mcp?api_key=in-query&view=compact",
		"headers": {"Authorization": "Bearer in-header", "Accept": "application/json"},
		"env": {"DB": "postgres://app:in-dsn@db/shop", "API_TOKEN": "in-env", "LEVEL": "verbose", "X": "a1b2c3d4e5f6", "KEY_FILE": "/etc/app/id.pem"},
		"args": ["-y", "@scope/server-2@1.0.0", "--token", "in-arg", "--api-key=in-flag",
			"--header", "Authorization: Bearer in-pair", "/home/me/src"],
		"headersCommand": "sign-in TOKEN=in-command"}`).Secrets()
	for _, secret := range []string{
		"in-user", "Zm9vYmFyYmF6", "in-query", "in-header", "in-dsn", "in-env", "a1b2c3d4e5f6", "in-arg", "in-flag", "in-pair", "in-command",
	} {
		if !slices.Contains(found, secret) {
			t.Errorf("%q is not among %q", secret, found)
		}
	}
	for _, plain := range []string{"compact", "application/json", "verbose", "/etc/app/id.pem", "@scope/server-2@1.0.0", "/home/me/src", "shop"} {
		if slices.Contains(found, plain) {
			t.Errorf("%q is taken for a secret", plain)
		}
	}
}

func TestAudience(t *testing.T) {
	env := func(name string) (string, bool) { return map[string]string{"HOST": "a.example"}[name], true }
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{`{"url": "https://a.example/v1"}`, `{"url": "https://me:pw@A.example?k=${MCP_S_KEY}"}`, true},
		{`{"url": "https://a.example/v1"}`, `{"url": "https://${HOST}/v2"}`, true},
		{`{"url": "https://a.example/v1"}`, `{"url": "http://a.example/v1"}`, false},
		{`{"url": "https://a.example/v1"}`, `{"url": "https://a.example:8443/v1"}`, false},
		{`{"url": "https://a.example/v1"}`, `{"url": "https://a.example@b.example/v1"}`, false},
		{`{"command": "npx", "args": ["a"]}`, `{"command": "npx", "args": ["a"], "lazy": true, "env": {"TZ": "UTC"}}`, true},
		{`{"command": "npx", "args": ["a"]}`, `{"command": "npx", "args": ["b"]}`, false},
	} {
		if same := entryOf(t, c.a).Audience("s", env) == entryOf(t, c.b).Audience("s", env); same != c.same {
			t.Errorf("%s and %s: same is %v", c.a, c.b, same)
		}
	}
}

func TestCredentialStaysTextInURL(t *testing.T) {
	for url, want := range map[string]string{
		"https://a.example/mcp?key=${MCP_S_KEY}": "https://a.example/mcp?key=a%26b%3Dc%2F%20%23",
		"${MCP_S_BASE}/mcp":                      "http://b.example:81/v1/mcp",
		"http://${MCP_S_HOST}/mcp":               "http://b.example:81/mcp",
	} {
		fields := map[string]string{"KEY": "a&b=c/ #", "BASE": "http://b.example:81/v1", "HOST": "b.example:81"}
		if got, err := (&config.Server{URL: url}).Expand("s", config.Values{Fields: fields}); err != nil || got.URL != want {
			t.Errorf("%s became %s, %v", url, got.URL, err)
		}
	}
}
