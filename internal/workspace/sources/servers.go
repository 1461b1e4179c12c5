package sources

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
)

// A Tool is one tool of a running server.
type Tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	InputSchema json.RawMessage `json:"input_schema,omitempty"`
}

// ServerState is what the runner of a declared server knows about it.
type ServerState struct {
	Tools []Tool
	Error string
}

// A Declaration is a server's entry in a project's .mcp.json. It may hold
// secrets, so it is no part of a snapshot's data.
type Declaration struct {
	Name   string
	Source string
	// Entry is compact, and has no comments.
	Entry json.RawMessage
}

// Declarations lists the servers that are valid and not excluded.
func (s *Snapshot) Declarations() []Declaration {
	var list []Declaration
	for _, r := range s.Resources {
		if r.entry != nil && r.Status != Excluded {
			list = append(list, Declaration{Name: r.Name, Source: r.Source, Entry: r.entry})
		}
	}
	return list
}

func isConfig(name string) bool { return strings.HasSuffix(name, "mcp.json") }

func (s *scan) readConfig(name string) {
	file, text, ok := s.read(MCPConfig, name)
	if !ok {
		return
	}
	if file.Status == OK {
		entries, err := parseConfig(text)
		if err != nil {
			file.fail(Invalid, "%v", err)
		}
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			s.found = append(s.found, declaredServer(file, name, entries[name]))
		}
	}
	s.found = append(s.found, file)
}

// parseConfig returns a file's entries. Its errors never quote the file.
func parseConfig(text string) (map[string]json.RawMessage, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	data, err := hujson.Minimize([]byte(text + "\n"))
	if err != nil {
		var line, column int
		if n, _ := fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &line, &column); n == 2 {
			return nil, fmt.Errorf("is not valid JSON at line %d, column %d", line, column)
		}
		return nil, errors.New("is not valid JSON")
	}
	var file struct {
		MCPServers map[string]json.RawMessage `json:"mcpServers"`
		// Servers is the key that VS Code uses.
		Servers map[string]json.RawMessage `json:"servers"`
	}
	if err := json.Unmarshal(data, &file); err != nil || file.MCPServers == nil && file.Servers == nil && string(data) != "{}" {
		return nil, errors.New(`must be an object whose "mcpServers" maps names to servers`)
	}
	entries := map[string]json.RawMessage{}
	maps.Copy(entries, file.Servers)
	maps.Copy(entries, file.MCPServers)
	return entries, nil
}

// declaredServer reads an entry as the daemon's own configuration would.
func declaredServer(file Resource, name string, entry json.RawMessage) Resource {
	r := Resource{
		ID: string(MCPServer) + ":" + file.Source + "#" + name, Kind: MCPServer,
		Source: file.Source, SourcePath: file.SourcePath, Name: name,
		ContentHash: hashText(string(entry)), Status: OK, target: file.target, rank: file.rank,
	}
	switch server, err := config.ParseServer(entry); {
	case err != nil:
		r.fail(Invalid, "%s", unparsable(entry))
	case (server.Command == "") == (server.URL == ""):
		r.fail(Invalid, `needs either a "command" or a "url"`)
	case server.IsPatchbay():
		r.fail(Excluded, "is Patchbay itself")
	case server.URL != "":
		r.Description, r.entry = "HTTP server", entry
	default:
		r.Description, r.entry = "stdio server", entry
	}
	return r
}

// unparsable names the member that is at fault, without quoting its value.
func unparsable(entry []byte) string {
	for _, member := range wire.Split(entry) {
		if _, err := config.ParseServer(wire.Object{member}.Raw()); err != nil {
			return fmt.Sprintf("its %q has a value of the wrong kind", member.Name())
		}
	}
	return "must be an object, with each member once"
}

// withState returns a declared server with its tools or its error.
func (r Resource) withState(state ServerState) Resource {
	r.Tools = slices.SortedFunc(slices.Values(state.Tools), func(a, b Tool) int { return cmp.Compare(a.Name, b.Name) })
	fields := []string{r.ContentHash, state.Error}
	for _, t := range r.Tools {
		fields = append(fields, t.Name, t.Description, string(t.InputSchema))
		r.Size += int64(len(t.Name) + len(t.Description) + len(t.InputSchema))
	}
	r.ContentHash = hashFields(fields...)
	switch {
	case state.Error != "":
		r.fail(Unreadable, "%s", state.Error)
	case r.Size > MaxResourceBytes:
		r.fail(Oversize, "its %d tools take more than %d KiB to list", len(r.Tools), MaxResourceBytes>>10)
	}
	return r
}
