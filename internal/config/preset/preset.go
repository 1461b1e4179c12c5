// Package preset has ready-made entries for well-known servers, and describes
// the credentials that an entry takes. No preset is on until someone adds it.
package preset

import (
	_ "embed"
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
)

//go:embed presets.json
var data []byte

// A Preset is a server that can be added by name.
type Preset struct {
	Name        string `json:"name"`
	Title       string `json:"title"`
	Description string `json:"description"`
	Docs        string `json:"docs"`
	// Entry is written for a server of the preset's own name.
	Entry  json.RawMessage `json:"entry"`
	Fields []Field         `json:"fields,omitempty"`
	// TakesDirectories marks a command that needs directories as further arguments.
	TakesDirectories bool `json:"takesDirectories,omitempty"`
	// Egress is all that the command needs to reach from a sandbox. Without it, that is not known.
	Egress []string `json:"egress,omitempty"`

	server config.Server
}

// A Field is a credential as a form asks for it.
type Field struct {
	Name        string `json:"name"`
	Label       string `json:"label"`
	Secret      bool   `json:"secret"`
	Optional    bool   `json:"optional"`
	Placeholder string `json:"placeholder,omitempty"`
	Help        string `json:"help,omitempty"`
}

// All returns the presets in order of name. Callers must not change them.
var All = sync.OnceValue(func() (presets []Preset) {
	err := json.Unmarshal(data, &presets)
	for i := 0; err == nil && i < len(presets); i++ {
		presets[i].server, err = config.ParseServer(presets[i].Entry)
	}
	if err != nil {
		panic(err) // The data is compiled in, and tested.
	}
	return presets
})

// Find returns the preset of a name.
func Find(name string) (Preset, error) {
	var names []string
	for _, p := range All() {
		if strings.EqualFold(p.Name, name) {
			return p, nil
		}
		names = append(names, p.Name)
	}
	return Preset{}, fault.NotFound.Errorf("there is no preset %q; the presets are %s", name, strings.Join(names, ", "))
}

// For returns the preset's entry for a server of any name, with further
// arguments for its command.
func (p Preset) For(name string, args ...string) (config.Server, error) {
	slug, err := config.Slug(name)
	switch {
	case err != nil:
		return config.Server{}, fault.Invalid.Errorf("%w", err)
	case p.TakesDirectories && len(args) == 0:
		return config.Server{}, fault.Invalid.Errorf("the preset %s needs the directories that it may use", p.Name)
	case p.server.URL != "" && len(args) > 0:
		return config.Server{}, fault.Invalid.Errorf("the preset %s is a URL, and takes no arguments", p.Name)
	}
	prefix := func(server string) string { return "${MCP_" + config.VariableName(server) + "_" }
	entry, err := config.ParseServer([]byte(strings.ReplaceAll(string(p.Entry), prefix(p.Name), prefix(slug))))
	for _, arg := range args {
		entry.Args = append(entry.Args, config.Text(arg))
	}
	return entry, err
}

// Of returns the preset whose URL or command an entry has, or the zero Preset.
func Of(entry *config.Server) Preset {
	for _, p := range All() {
		s := p.server
		firstArgs := entry.Args[:min(len(s.Args), len(entry.Args))]
		if s.URL == entry.URL && s.Command == entry.Command && slices.Equal(s.Args, firstArgs) {
			return p
		}
	}
	return Preset{}
}

// Fields describes the credentials that the named server's entry takes, in the
// words of its preset if it has one. Any other field is taken to be secret.
func Fields(name string, entry *config.Server) []Field {
	fields, wanted := []Field{}, entry.Credentials(name)
	for _, f := range Of(entry).Fields {
		i := slices.IndexFunc(wanted, func(c config.Credential) bool { return c.Field == config.VariableName(f.Name) })
		if i >= 0 {
			f.Optional = wanted[i].Optional
			fields, wanted = append(fields, f), slices.Delete(wanted, i, i+1)
		}
	}
	for _, c := range wanted {
		fields = append(fields, Field{Name: c.Field, Label: c.Field, Secret: true, Optional: c.Optional})
	}
	return fields
}
