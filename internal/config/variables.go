package config

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/base/textfile"
)

// A Variable is one ${NAME} or ${NAME:-fallback}.
type Variable struct {
	Name     string
	Fallback string
	Optional bool
}

// Substitute replaces each variable in text with what value returns for it.
// ${env:NAME} is read as ${NAME}. Anything else in braces, such as a shell's
// ${1} or ${X%.y}, is left as it is. Values are not searched for variables.
func Substitute(text string, value func(Variable) string) string {
	var out strings.Builder
	for {
		before, rest, opened := strings.Cut(text, "${")
		inside, after, closed := strings.Cut(rest, "}")
		if !opened || !closed {
			return out.String() + text
		}
		out.WriteString(before)
		var v Variable
		v.Name, v.Fallback, v.Optional = strings.Cut(inside, ":-")
		if v.Name = strings.TrimPrefix(v.Name, "env:"); isName(v.Name) {
			out.WriteString(value(v))
			text = after
		} else {
			out.WriteString("${")
			text = rest
		}
	}
}

func isName(s string) bool {
	for i, r := range s {
		if r != '_' && (r < 'A' || r > 'Z') && (r < 'a' || r > 'z') && (i == 0 || r < '0' || r > '9') {
			return false
		}
	}
	return s != ""
}

// VariableName turns a server's or a field's name into its part of a
// credential variable: upper case, with underscores for hyphens.
func VariableName(name string) string {
	return strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// IsFieldName reports whether a credential field can have a name.
func IsFieldName(name string) bool {
	return isName(strings.ReplaceAll(name, "-", "_")) && name[0] != '-' && name[0] != '_'
}

func credentialField(server string, v Variable) (string, bool) {
	field, ok := strings.CutPrefix(v.Name, "MCP_"+VariableName(server)+"_")
	return field, ok && field != ""
}

// A Credential is a field that an entry takes from its caller.
type Credential struct {
	// Field is the part of the variable after MCP_<SERVER>_.
	Field    string
	Optional bool
}

// Credentials lists the fields that the named server's entry uses, by name.
func (s *Server) Credentials(name string) []Credential {
	required := map[string]bool{}
	texts := slices.Concat(s.Args, []Text{Text(s.URL), s.OAuth.ClientID, s.OAuth.ClientSecret}, slices.Collect(maps.Values(s.Env)), slices.Collect(maps.Values(s.Headers)))
	for _, text := range texts {
		Substitute(string(text), func(v Variable) string {
			if field, ok := credentialField(name, v); ok {
				required[field] = required[field] || !v.Optional
			}
			return ""
		})
	}
	var credentials []Credential
	for _, field := range slices.Sorted(maps.Keys(required)) {
		credentials = append(credentials, Credential{field, !required[field]})
	}
	return credentials
}

// Values are what an entry's variables expand to.
type Values struct {
	// Fields are the caller's credentials for the server, by Credential.Field.
	Fields map[string]string
	// Env looks up any other variable.
	Env func(name string) (string, bool)
	// Dir is what other clients call ${workspaceFolder}.
	Dir string
}

// A MissingCredentialError names a field that an entry needs and the caller
// has not connected.
type MissingCredentialError struct{ Field string }

func (e *MissingCredentialError) Error() string { return "needs the credential " + e.Field }

// Expand returns the named server's entry with its variables and ~ replaced.
// A header whose variables all came out empty is left out.
func (s *Server) Expand(name string, values Values) (Server, error) {
	x := expansion{server: name, values: values}
	out := *s
	out.Command, out.Cwd, out.URL = x.path(s.Command), x.path(s.Cwd), x.url(s.URL)
	out.OAuth.ClientID, out.OAuth.ClientSecret = Text(x.text(string(s.OAuth.ClientID))), Text(x.text(string(s.OAuth.ClientSecret)))
	out.Args, out.Env, out.Headers = nil, map[string]Text{}, map[string]Text{}
	for _, arg := range s.Args {
		out.Args = append(out.Args, Text(x.path(string(arg))))
	}
	for _, key := range slices.Sorted(maps.Keys(s.Env)) {
		out.Env[key] = Text(x.path(string(s.Env[key])))
	}
	for _, key := range slices.Sorted(maps.Keys(s.Headers)) {
		x.filled, x.empty = false, false
		if value := x.text(string(s.Headers[key])); x.filled || !x.empty {
			out.Headers[key] = Text(strings.TrimSpace(value))
		}
	}
	if x.err == nil && s.URL != "" {
		x.err = checkURL(out.URL)
	}
	return out, x.err
}

type expansion struct {
	server        string
	values        Values
	filled, empty bool // whether a variable had a value; whether one had none
	err           error
}

func (x *expansion) path(text string) string { return x.text(textfile.ExpandHome(text)) }

// url keeps a credential from changing the shape of a URL, unless the URL
// starts with it and so leaves the address to the user.
func (x *expansion) url(text string) string {
	first := strings.HasPrefix(text, "${")
	return x.substitute(text, func(v Variable) string {
		value := x.value(v)
		if field, personal := credentialField(x.server, v); personal && !first && x.values.Fields[field] != "" {
			value = strings.NewReplacer("+", "%20", "%3A", ":").Replace(url.QueryEscape(value))
		}
		first = false
		return value
	})
}

func (x *expansion) text(text string) string { return x.substitute(text, x.value) }

// substitute refuses what VS Code would ask its user for, since the server
// would take the placeholder for a key.
func (x *expansion) substitute(text string, value func(Variable) string) string {
	if strings.Contains(text, "${input:") {
		x.err = cmp.Or(x.err, fmt.Errorf("only an editor can fill in ${input:…}; write ${NAME} for a variable of the environment, or ${MCP_%s_KEY} for a credential", VariableName(x.server)))
	}
	return Substitute(text, value)
}

func (x *expansion) value(v Variable) string {
	value, err := x.lookup(v)
	if value == "" && v.Optional {
		value, err = v.Fallback, nil
	}
	x.filled, x.empty, x.err = x.filled || value != "", x.empty || value == "", cmp.Or(x.err, err)
	return value
}

func (x *expansion) lookup(v Variable) (string, error) {
	if field, ok := credentialField(x.server, v); ok {
		if value := x.values.Fields[field]; value != "" {
			return value, nil
		}
		return "", &MissingCredentialError{field}
	}
	switch v.Name {
	case "workspaceFolder":
		return x.values.Dir, nil
	case "userHome":
		return textfile.ExpandHome("~"), nil
	}
	if value, ok := x.values.Env(v.Name); ok {
		return value, nil
	}
	return "", fmt.Errorf("the variable %s is not set in the daemon's environment; set it, or give a default as ${%[1]s:-value}", v.Name)
}
