package clients

import (
	"maps"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/config"
)

// TakeKeys returns the named server with the keys that stood in its entry moved
// to Keys, and credential variables in their place. entry itself is not changed.
func TakeKeys(name string, entry config.Server) Server {
	entry.Args, entry.Env, entry.Headers = slices.Clone(entry.Args), maps.Clone(entry.Env), maps.Clone(entry.Headers)
	s := Server{Name: name, Entry: entry}
	s.takeKeys()
	return s
}

// Secrets returns every value in an entry that should be hidden: those of
// [config.Server.Secrets], and the keys inside its scripts, its JSON arguments,
// its variables' defaults, and a whole command line that was given as the program.
func Secrets(entry config.Server) []string {
	elsewhere := config.Server{Env: map[string]config.Text{}}
	for _, variable := range entry.Variables() {
		if variable.Fallback != "" {
			elsewhere.Env[variable.Name] = config.Text(variable.Fallback)
		}
	}
	if strings.ContainsAny(entry.Command, " =") {
		elsewhere.Command, elsewhere.Args = "sh", []config.Text{"-c", config.Text(entry.Command)}
	}
	return slices.Concat(
		entry.Secrets(),
		slices.Collect(maps.Values(TakeKeys("entry", entry).Keys)),
		slices.Collect(maps.Values(TakeKeys("entry", elsewhere).Keys)),
	)
}
