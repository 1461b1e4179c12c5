package config

import (
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
)

func TestSandboxIsStoredAsItWasMeant(t *testing.T) {
	for written, want := range map[string]string{
		`true`:                            `,"sandbox":true`,
		`"true"`:                          `,"sandbox":true`,
		`{}`:                              `,"sandbox":true`,
		`false`:                           `,"sandbox":false`,
		`null`:                            ``,
		`{"egress": []}`:                  `,"sandbox":{"egress":[]}`,
		`{"read": ["~/a"], /* why */ }`:   `,"sandbox":{"read":["~/a"]}`,
		`{"write": [], "egress": ["a"],}`: `,"sandbox":{"egress":["a"]}`,
		// This is VS Code's, which says nothing to Patchbay.
		`{"network": {"allowedDomains": ["a"]}}`: `,"sandbox":false`,
	} {
		entry, err := ParseServer([]byte(`{"command": "x", "sandbox": ` + written + `}`))
		stored, _ := json.Marshal(entry)
		if err != nil || string(stored) != `{"command":"x"`+want+`}` {
			t.Errorf("%s is stored as %s (%v)", written, stored, err)
		}
	}
}

func TestSandboxMistakes(t *testing.T) {
	for entry, want := range map[string]string{
		`"command": "x", "sandbox": {"egres": []}`:                  `"egress"`,
		`"command": "x", "sandbox": {"read": "/a"}`:                 "list of strings",
		`"command": "x", "sandbox": {"network": false}`:             `"egress"`,
		`"command": "x", "sandbox": "docker"`:                       "must be true, false",
		`"command": "x", "sandbox": {"read": [""]}`:                 "empty path",
		`"command": "x", "sandbox": {"write": ["${MCP_S_DIR}"]}`:    "credential cannot choose",
		`"command": "x", "sandbox": {"egress": ["https://a.test"]}`: "without a scheme",
		`"url": "https://a.test", "sandbox": true`:                  `needs a "command"`,
	} {
		_, err := Parse("config.json", []byte("{\"mcpServers\": {\n\"s\": {"+entry+"}}}"))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "config.json:2") {
			t.Errorf("%s: error = %v, want one on line 2 with %q", entry, err, want)
		}
	}
}

func TestSandboxPathsTakeNoCredential(t *testing.T) {
	values := Values{Dir: "/project", Fields: map[string]string{"DIR": "/"}, Env: func(string) (string, bool) { return "", false }}
	entry := Server{Command: "x", Env: map[string]Text{"D": "${MCP_S_DIR}"}, Sandbox: &Sandbox{Read: []string{"${workspaceFolder}/docs"}}}
	if expanded, err := entry.Expand("s", values); err != nil || !slices.Equal(expanded.Sandbox.Read, []string{"/project/docs"}) {
		t.Errorf("got %+v, %v", expanded.Sandbox, err)
	}
	entry.Sandbox.Write = []string{"${D}"}
	if expanded, err := entry.Expand("s", values); err == nil {
		t.Errorf("a caller chose the path %q", expanded.Sandbox.Write)
	}
}
