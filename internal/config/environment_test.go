package config

import (
	"slices"
	"strings"
	"testing"
)

func TestOwnSecretsExpandNowhere(t *testing.T) {
	t.Setenv("ORDINARY", "plain")
	for _, name := range ownSecrets {
		t.Setenv(name, "hunter2")
		entry := Server{Command: "server", Args: []Text{"${ORDINARY}", Text("${" + name + "}")}}
		expanded, err := entry.Expand("s", Values{Env: LookupEnv})
		if err == nil || !strings.Contains(err.Error(), name+" holds one of Patchbay's own secrets") {
			t.Errorf("%s: error = %v", name, err)
		}
		if !slices.Equal(expanded.Args, []Text{"plain", ""}) {
			t.Errorf("%s: args = %q", name, expanded.Args)
		}
	}
	if env := strings.Join(Environ(), "\n"); strings.Contains(env, "hunter2") || !strings.Contains(env, "ORDINARY=plain") {
		t.Error("Environ must leave out the secrets, and nothing else")
	}
}
