package config_test

import (
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
)

func TestPatched(t *testing.T) {
	entry := entryOf(t, `{"command": "run", "args": ["a", "b"], "env": {"A": "1", "B": "2"}, "timeout": "2h", "onlyTools": []}`)
	for patch, want := range map[string]string{
		`{}`: `{"command":"run","args":["a","b"],"env":{"A":"1","B":"2"},"timeout":"2h0m0s","onlyTools":[]}`,
		`{"args": ["c"], "env": {"A": null, "C": 1.50}, "timeout": null, "onlyTools": null}`: `{"command":"run","args":["c"],"env":{"B":"2","C":"1.50"}}`,
	} {
		patched, err := entry.Patched(wire.Raw(patch))
		if got := string(wire.Marshal(patched)); err != nil || got != want {
			t.Errorf("%s gave %s and %v, want %s", patch, got, err, want)
		}
	}
	for patch, want := range map[string]string{
		`[]`:                           "one JSON object",
		`null`:                         "one JSON object",
		`{"url": `:                     "one JSON object",
		`{"comand": "x"}`:              `did you mean "command"`,
		`{"oauth": {"clientID": "x"}}`: `did you mean "clientId"`,
		`{"timeout": "soon"}`:          "not a duration",
	} {
		if _, err := entry.Patched(wire.Raw(patch)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", patch, err, want)
		}
	}
}
