package clients

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/config"
)

// maxFileSize leaves room for ~/.claude.json, which also holds history.
const maxFileSize = 64 << 20

// ErrExtension marks an entry that is sound, but that only its client can run.
var ErrExtension = errors.New("is run by a Zed extension, which has no command to copy")

// An Entry is one server in a client's file.
type Entry struct {
	File   File
	Name   string // as the file has it
	Server config.Server
	Notes  []string // what could not be carried over
	Err    error    // why the entry cannot be used at all
	path   []string // its place in the file
}

// IsDaemonAt reports whether the entry is, or has the name of, the Patchbay at
// url, which must not import itself.
func (e *Entry) IsDaemonAt(url string) bool {
	slug, _ := config.Slug(e.Name)
	return slug == config.Self || e.Server.IsPatchbay() || e.Server.IsAt(url)
}

// Entries reads the file's servers.
func (f File) Entries() ([]Entry, error) {
	data, err := f.load()
	if err != nil {
		return nil, err
	}
	text, _ := textfile.Decode(data)
	entries, err := f.parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Path, err)
	}
	return entries, nil
}

func (f File) load() ([]byte, error) {
	file, err := os.Open(f.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than %d MiB, so it is hardly a client's configuration", f.Path, maxFileSize>>20)
	}
	return data, err
}

func (f File) isTOML() bool { return strings.EqualFold(filepath.Ext(f.Path), ".toml") }

// An object is a JSON object whose members are decoded only when needed.
type object map[string]jsontext.Value

// asObject returns nil for any other kind of value.
func asObject(v jsontext.Value) object {
	var o object
	if json.Unmarshal(v, &o, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) != nil {
		return nil
	}
	return o
}

// document returns the file's content as plain JSON.
func (f File) document(text []byte) (object, error) {
	text = textfile.DecodeOrANSI(text)
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	if f.isTOML() {
		plain, err := tomlToJSON(text)
		return asObject(plain), err
	}
	root, err := parseJSON(bytes.Clone(text))
	if err != nil {
		return nil, err
	}
	root.Standardize()
	return asObject(root.Pack()), nil
}

// serversPath returns where a client's key holds its servers: OpenCode 2 has
// moved them one level down.
func serversPath(doc object, key string) ([]string, object) {
	servers := asObject(doc[key])
	if nested := asObject(servers["servers"]); key == "mcp" && nested != nil && nested["type"].Kind() != '"' {
		return []string{key, "servers"}, nested
	}
	return []string{key}, servers
}

func (f File) parse(text []byte) ([]Entry, error) {
	doc, err := f.document(text)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	add := func(path []string, servers object, project string) {
		for _, name := range slices.Sorted(maps.Keys(servers)) {
			if servers[name].Kind() == '{' {
				e := Entry{File: f, Name: name, path: append(slices.Clone(path), name)}
				e.Err = e.convert(servers[name], project)
				entries = append(entries, e)
			}
		}
	}
	keys := []string{f.Client.key}
	if f.Client.key == "" {
		keys = []string{"mcpServers", "servers", "mcp_servers", "context_servers", "mcp"}
	}
	for _, key := range keys {
		if v := doc[key]; v != nil && v.Kind() != '{' && v.Kind() != 'n' {
			return nil, fmt.Errorf("%q must be an object with one member for each server", key)
		}
		path, servers := serversPath(doc, key)
		add(path, servers, f.Project)
	}
	projects := asObject(doc["projects"]) // Claude Code's
	for _, dir := range slices.Sorted(maps.Keys(projects)) {
		add([]string{"projects", dir, "mcpServers"}, asObject(asObject(projects[dir])["mcpServers"]), dir)
	}
	return entries, nil
}

// foreign is a server's entry with the members of every client.
type foreign struct {
	config.Server
	Command     jsontext.Value         `json:"command"` // a string, OpenCode's list or Zed's object
	Environment map[string]config.Text `json:"environment"`
	EnvFile     string                 `json:"envFile"`
	HTTPURL     string                 `json:"httpUrl"`
	ServerURL   string                 `json:"serverUrl"`
	Enabled     *config.Switch         `json:"enabled"`

	EnvVars        []jsontext.Value       `json:"env_vars"`
	BearerTokenVar string                 `json:"bearer_token_env_var"`
	HTTPHeaders    map[string]config.Text `json:"http_headers"`
	EnvHTTPHeaders map[string]string      `json:"env_http_headers"`
	ToolTimeout    config.Duration        `json:"tool_timeout_sec"`
}

// toolFilters are the members with which clients hide some of a server's tools.
var toolFilters = []string{"enabled_tools", "disabled_tools", "includeTools", "excludeTools", "disabledTools"}

// convert fills in the entry's server. Its project, if any, is where the client ran it.
func (e *Entry) convert(raw jsontext.Value, project string) error {
	var in foreign
	if err := decode(raw, &in); err != nil {
		return err
	}
	s := &e.Server
	*s = in.Server
	if err := readCommand(in.Command, s); err != nil {
		return err
	}
	s.Command, s.URL = strings.TrimSpace(s.Command), strings.TrimSpace(cmp.Or(in.HTTPURL, s.URL, in.ServerURL))
	s.Disabled = s.Disabled || in.Enabled != nil && !*in.Enabled
	s.Timeout = cmp.Or(s.Timeout, in.ToolTimeout)
	if s.Type != "sse" {
		s.Type = ""
	}
	if e.path[0] == "mcp" {
		s.Timeout = 0 // OpenCode's is for listing tools, not for calling them
	}
	s.Env, s.Headers = merged(s.Env, in.Environment), merged(s.Headers, in.HTTPHeaders)
	for _, v := range in.EnvVars {
		var name string
		if decode(v, &name) == nil || decode(asObject(v)["name"], &name) == nil {
			s.Env[name] = cmp.Or(s.Env[name], config.Text("${"+name+":-}"))
		}
	}
	for header, name := range in.EnvHTTPHeaders {
		s.Headers[header] = config.Text("${" + name + ":-}")
	}
	if in.BearerTokenVar != "" {
		s.Headers["Authorization"] = config.Text("Bearer ${" + in.BearerTokenVar + "}")
	}
	if s.Command != "" && project != "" && !filepath.IsAbs(s.Cwd) && !strings.ContainsAny(s.Cwd, "~${") {
		s.Cwd = filepath.Join(project, s.Cwd)
	}
	rewrite(s, func(text string) string { return e.translate(text, project) })

	if in.EnvFile != "" {
		e.Notes = append(e.Notes, fmt.Sprintf(`its envFile %s is not read; put those variables in "env"`, in.EnvFile))
	}
	members := asObject(raw)
	for _, filter := range toolFilters {
		if v := members[filter]; v != nil && v.Compact() == nil && string(v) != "[]" {
			e.Notes = append(e.Notes, fmt.Sprintf("its %s list is not carried over; use a profile or a rule", filter))
		}
	}
	if s.Command == "" && s.URL == "" && e.path[0] == "context_servers" {
		return ErrExtension
	}
	return s.Check()
}

func readCommand(raw jsontext.Value, s *config.Server) error {
	switch raw.Kind() {
	case '"':
		return decode(raw, &s.Command)
	case '[':
		var words []config.Text
		if err := decode(raw, &words); err != nil || len(words) == 0 {
			return err
		}
		s.Command, s.Args = string(words[0]), append(words[1:], s.Args...)
	case '{':
		var nested struct {
			config.Server
			Path string `json:"path"`
		}
		err := decode(raw, &nested)
		s.Command, s.Args, s.Env = nested.Path, nested.Args, nested.Env
		return err
	}
	return nil
}

// decode names the member that is wrong, but not its value, which may be a key.
func decode(raw jsontext.Value, into any) error {
	err := json.Unmarshal(raw, into, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if e, ok := errors.AsType[*json.SemanticError](err); ok {
		return fmt.Errorf("%q has the wrong type", strings.TrimPrefix(string(e.JSONPointer), "/"))
	}
	return err
}

func merged(a, b map[string]config.Text) map[string]config.Text {
	m := map[string]config.Text{}
	maps.Copy(m, a)
	maps.Copy(m, b)
	return m
}
