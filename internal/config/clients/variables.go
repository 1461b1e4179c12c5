package clients

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/config"
)

// reference matches the clients' ways to write a variable: ${…}, OpenCode's
// {env:…} and {file:…}, and Gemini's $NAME.
var reference = lazyRegexp(`\$\{[^{}]+\}|\{(env|file):[^{}]+\}|\$[A-Za-z_]\w*`)

// translate rewrites a client's variables as Patchbay's. What the client would
// ask for, or read from a file, becomes a credential field.
func (e *Entry) translate(text, project string) string {
	project = cmp.Or(project, e.File.machine.Project)
	return reference().ReplaceAllStringFunc(text, func(match string) string {
		inside := strings.Trim(match, "${}")
		if !strings.HasSuffix(match, "}") {
			// In any other client's arguments, $NAME is meant for a shell.
			if e.File.Client.Name == "gemini" || e.File.Client.Name == "" && text == match && match == strings.ToUpper(match) {
				return "${" + inside + "}"
			}
			return match
		}
		switch kind, name, _ := strings.Cut(inside, ":"); kind {
		case "env":
			return "${" + name + "}"
		case "input":
			return e.credential(name, "the client asks for")
		case "file":
			return e.credential(filepath.Base(name), "the client reads from "+name)
		case "workspaceFolder", "workspaceRoot":
			return project
		case "workspaceFolderBasename":
			return filepath.Base(project)
		case "userHome":
			return e.File.machine.Home
		case "pathSeparator", "/":
			return string(filepath.Separator)
		}
		return match
	})
}

func (e *Entry) credential(name, origin string) string {
	field := fieldName(e.Name, name)
	if note := fmt.Sprintf("needs the credential %s, which %s", field, origin); !slices.Contains(e.Notes, note) {
		e.Notes = append(e.Notes, note)
	}
	return "${" + credentialPrefix(e.Name) + field + "}"
}

// upperSlug returns name as part of a variable, or "" if nothing of it can be.
func upperSlug(name string) string {
	slug, _ := config.Slug(name)
	return config.VariableName(slug)
}

func credentialPrefix(server string) string { return "MCP_" + upperSlug(server) + "_" }

// fieldName turns GITHUB_TOKEN into TOKEN for the server "github".
func fieldName(server, name string) string {
	return cmp.Or(strings.TrimLeft(strings.TrimPrefix(upperSlug(name), upperSlug(server)+"_"), "0123456789_"), "KEY")
}

// rewrite applies f to every text of s that may hold variables, in a fixed
// order, and without touching what s shares with its copies.
func rewrite(s *config.Server, f func(string) string) {
	s.Command, s.Cwd, s.URL = f(s.Command), f(s.Cwd), f(s.URL)
	s.Args = slices.Clone(s.Args)
	for i, arg := range s.Args {
		s.Args[i] = config.Text(f(string(arg)))
	}
	s.Env, s.Headers = merged(s.Env, nil), merged(s.Headers, nil)
	for _, m := range []map[string]config.Text{s.Env, s.Headers} {
		for _, key := range slices.Sorted(maps.Keys(m)) {
			m[key] = config.Text(f(string(m[key])))
		}
	}
}
