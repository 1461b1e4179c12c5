package clients

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/config"
)

// A variableSyntax says which forms of a shell's variable a client expands itself.
type variableSyntax int

const (
	// noShellVariables is for a client that has only forms such as ${env:NAME}, or none.
	noShellVariables variableSyntax = iota
	// bracedVariables is for one that expands ${NAME}.
	bracedVariables
	// guessedVariables also takes a value that is all one $NAME for a variable.
	guessedVariables
	// bareVariables is for one that expands ${NAME} and $NAME.
	bareVariables
)

// reference matches the clients' ways to write a variable: ${…}, OpenCode's
// {env:…} and {file:…}, $NAME, and Windows' %NAME%.
var reference = lazyRegexp(`\$\{[^{}]+\}|\{(env|file):[^{}]+\}|\$[A-Za-z_]\w*|%[A-Za-z_]\w+%`)

// editorVariables have values only within an editor.
var editorVariables = []string{
	"config", "command", "file", "fileWorkspaceFolder", "relativeFile", "fileDirname", "execPath", "workspaceFolderBasename",
}

// translateVariables rewrites the client's variables as Patchbay's. What the
// client would ask for, or read from a file, becomes a credential field.
func (e *Entry) translateVariables() {
	original := e.Server
	rewrite(&e.Server, func(text string) string {
		return reference().ReplaceAllStringFunc(text, func(match string) string { return e.translate(match, text) })
	})
	for i, arg := range original.Args {
		isScript := original.IsScript(i)
		translated := reference().ReplaceAllStringFunc(string(arg), func(match string) string {
			if !e.isForTheProgram(match, isScript) {
				return e.translate(match, string(arg))
			}
			if strings.HasPrefix(match, "${") {
				return "$" + match
			}
			return match
		})
		e.Server.Args[i] = config.Text(translated)
	}
}

var plainVariable = lazyRegexp(`^\$\{?([A-Za-z_]\w*)(:-[^{}]*)?\}?$`)

// isForTheProgram reports whether the client passes a variable in an argument
// on as it is, for a shell or a program such as mcp-remote to expand.
func (e *Entry) isForTheProgram(match string, inScript bool) bool {
	parts := plainVariable().FindStringSubmatch(match)
	if parts == nil {
		return false
	}
	name := parts[1]
	if strings.HasPrefix(name, "workspace") || name == "userHome" || strings.HasPrefix(name, credentialPrefix(e.Name)) {
		return false
	}
	if e.dialect.variables != noShellVariables {
		return inScript && name != strings.ToUpper(name) // It is one of the script's own.
	}
	_, isInOwnEnv := e.Server.Env[name]
	return inScript || isInOwnEnv
}

// translate returns Patchbay's form of one variable that stands in a text.
func (e *Entry) translate(match, text string) string {
	inside := strings.Trim(match, "${}%")
	switch {
	case strings.HasPrefix(match, "%"):
		if e.dialect.Name == gemini.Name && e.File.machine.OS == "windows" {
			return "${" + inside + "}"
		}
		return match
	case !strings.HasSuffix(match, "}"):
		looksMeant := text == match && match == strings.ToUpper(match)
		if e.dialect.variables == bareVariables || e.dialect.variables == guessedVariables && looksMeant {
			return "${" + inside + "}"
		}
		return match
	}
	kind, name, _ := strings.Cut(inside, ":")
	switch {
	case kind == "env":
		return "${" + name + "}"
	case kind == "input":
		return e.credential(name, "the client asks for")
	case kind == "file" && name != "":
		return e.credential(filepath.Base(name), "the client reads from "+name)
	case kind == projectDirVariable, (kind == "workspaceFolder" || kind == "workspaceRoot") && name == "":
		return config.WorkspaceFolder
	case kind == "workspaceFolderBasename" && e.project != "":
		return filepath.Base(e.project)
	case kind == "userHome" && e.File.Path != "":
		return e.File.machine.Home
	case kind == "pathSeparator" || kind == "/":
		return string(filepath.Separator)
	case kind == "workspaceFolder" || slices.Contains(editorVariables, kind):
		e.noteNeeded("the value of %s, which only the editor knows", match)
	}
	return match
}

// credential returns the variable of a field that the user has yet to connect.
func (e *Entry) credential(name, origin string) string {
	field := fieldName(e.Name, name)
	e.note("needs the credential %s, which %s", field, origin)
	return "${" + credentialPrefix(e.Name) + field + "}"
}

// EnvironmentVariables lists those that an entry takes from the daemon's
// environment because its user asked for them, and the ones among them that it
// does without if they are not set.
func EnvironmentVariables(name string, entry config.Server) (names, optional []string) {
	entry.Env = without(entry.Env, isAmbient)
	for _, v := range entry.Variables() {
		own, isInOwnEnv := entry.Env[v.Name]
		isOwn := isInOwnEnv && !strings.Contains(string(own), "${"+v.Name)
		if isOwn || v.Name == "workspaceFolder" || v.Name == "userHome" || strings.HasPrefix(v.Name, credentialPrefix(name)) {
			continue
		}
		names = appendNew(names, v.Name)
		if v.Optional {
			optional = appendNew(optional, v.Name)
		}
	}
	slices.Sort(names)
	slices.Sort(optional)
	return names, optional
}

// upperSlug returns name as part of a variable, or "" if nothing of it can be.
func upperSlug(name string) string {
	slug, _ := config.Slug(name)
	return config.VariableName(slug)
}

func credentialPrefix(server string) string { return "MCP_" + upperSlug(server) + "_" }

// fieldName turns GITHUB_TOKEN into TOKEN for the server "github".
func fieldName(server, name string) string {
	withoutServer := strings.TrimPrefix(upperSlug(name), upperSlug(server)+"_")
	return cmp.Or(strings.TrimLeft(withoutServer, "0123456789_"), "KEY")
}

// rewrite applies change to every text of s that may hold variables, in a fixed
// order, and without touching what s shares with its copies.
func rewrite(s *config.Server, change func(string) string) {
	for _, text := range []*string{&s.Command, &s.Cwd, &s.EnvFile, &s.URL, &s.HeadersCommand} {
		*text = change(*text)
	}
	s.OAuth.ClientID = config.Text(change(string(s.OAuth.ClientID)))
	s.OAuth.ClientSecret = config.Text(change(string(s.OAuth.ClientSecret)))
	s.Args = slices.Clone(s.Args)
	for i, arg := range s.Args {
		s.Args[i] = config.Text(change(string(arg)))
	}
	s.Env, s.Headers = merged(s.Env, nil), merged(s.Headers, nil)
	for _, m := range []map[string]config.Text{s.Env, s.Headers} {
		for _, key := range slices.Sorted(maps.Keys(m)) {
			m[key] = config.Text(change(string(m[key])))
		}
	}
}
