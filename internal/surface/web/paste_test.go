package web

import (
	"fmt"
	"strings"
	"testing"
)

func TestPastedJSONInTheShapesThatREADMEsPrint(t *testing.T) {
	const entry = `{"command": "npx", "args": ["-y", "notes"]}`
	for _, c := range []struct{ text, name, want string }{
		{text: `{"mcpServers": {"notes": ` + entry + `}}`, want: "notes npx"},
		{text: `{"mcpServers": {"notes": ` + entry + `}}`, name: "mine", want: "mine npx"},
		{text: `"mcpServers": {"notes": ` + entry + `}`, want: "notes npx"},
		{text: `{"servers": {"notes": ` + entry + `}, "inputs": []}`, want: "notes npx"},
		{text: `{"mcp": {"servers": {"notes": ` + entry + `}}}`, want: "notes npx"},
		{text: `{"notes": ` + entry + `}`, want: "notes npx"},
		{text: `"notes": ` + entry + `,`, want: "notes npx"},
		{text: "```json\n// Add this:\n\"notes\": " + entry + "\n```\n", want: "notes npx"},
		{text: `"command": ` + entry, want: "command npx"},
		{text: entry, name: "notes", want: "notes npx"},
		{text: `{"name": "notes", "command": "npx"}`, want: "notes npx"},
		{text: `"command": "npx", "args": []`, name: "notes", want: "notes npx"},
		{text: `{"url": "https://example.com/mcp", "headers": {"A": "b"}}`, name: "docs", want: "docs https://example.com/mcp"},

		{text: `{"command": "npx", "env": {"A": "b"}}`, want: "fill in the name"},
		{text: `{"a": ` + entry + `, "b": ` + entry + `}`, name: "one", want: "has 2 servers"},
		{text: `{"theme": {"dark": true}}`, want: "has no servers"},
		{text: `{"mcpServers": {"notes": {"args": []}}}`, want: "notes: "},
		{text: `{"mcpServers": {"notes": {"command": "npx" "args": []}}}`, want: "line 1"},
	} {
		incoming, err := pastedServers(c.text, c.name)
		got := fmt.Sprint(err)
		if err == nil {
			got = incoming[0].Name + " " + incoming[0].Entry.Command + incoming[0].Entry.URL
		}
		if !strings.Contains(got, c.want) || len(incoming) > 1 {
			t.Errorf("%s gave %q, want %q", c.text, got, c.want)
		}
	}
}

func TestPastedEnvironment(t *testing.T) {
	got, err := pastedEnv("\uFEFF# The keys\nexport A=\"one two\" # why\r\nB='it \"is\"'\n\n C = pa#ss'word \nD={\"a\":1} # JSON\n" +
		"E=C:\\new\nF=${MCP_X_KEY}\nG=\n")
	const want = `map[A:one two B:it "is" C:pa#ss'word D:{"a":1} E:C:\new F:${MCP_X_KEY} G:]`
	if fmt.Sprint(got) != want || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
	for _, text := range []string{"A=1\nsk-secret", "A=1\nB=\"sk-secret"} {
		if _, err := pastedEnv(text); err == nil || !strings.Contains(err.Error(), "line 2") || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gave %v", text, err)
		}
	}
}
