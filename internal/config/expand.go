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

// Values are what an entry's variables expand to.
type Values struct {
	// Fields are the caller's credentials for the server, by Credential.Field.
	Fields map[string]string
	// Env looks up any other variable.
	Env func(name string) (string, bool)
	// Dir is the value of ${workspaceFolder}.
	Dir string
}

// A MissingCredentialError names a field that an entry needs and the caller
// has not connected.
type MissingCredentialError struct{ Field string }

func (e *MissingCredentialError) Error() string { return "needs the credential " + e.Field }

// DesktopVariables lead a program to the user's display, session bus and SSH
// agent. Programs take one that is set to nothing for a broken address, so
// Expand leaves out any of them that comes out empty.
var DesktopVariables = []string{"DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS", "SSH_AUTH_SOCK"}

// Expand returns the named server's entry with its variables and ~ replaced.
// A header whose variables all came out empty is left out.
func (s *Server) Expand(name string, values Values) (Server, error) {
	x := expansion{server: name, values: values}
	out := *s
	out.Env = x.environment(s.Env)
	x.ownEnv = out.Env
	out.Command = x.path(s.Command)
	out.Args = x.arguments(s)
	out.Cwd = x.path(s.Cwd)
	out.EnvFile = x.path(s.EnvFile)
	out.Sandbox = x.sandbox(s.Sandbox)
	out.URL = x.url(s.URL)
	out.Headers = x.headers(s.Headers)
	out.HeadersCommand = x.substitute(s.HeadersCommand, x.scriptValue)
	out.OAuth.ClientID = Text(x.text(string(s.OAuth.ClientID)))
	out.OAuth.ClientSecret = Text(x.text(string(s.OAuth.ClientSecret)))
	if x.err == nil && s.URL != "" {
		x.err = checkURL(out.URL)
	}
	return out, x.err
}

// An expansion is the state of one call to Expand.
type expansion struct {
	server string
	values Values
	ownEnv map[string]Text // It is the entry's Env, once that has been expanded.
	err    error           // It is the first failure.
}

func (x *expansion) fail(err error) { x.err = cmp.Or(x.err, err) }

func (x *expansion) text(text string) string { return x.substitute(text, x.value) }

func (x *expansion) path(text string) string { return x.text(textfile.ExpandHome(text)) }

// environment expands Env. A value may use the entry's other variables, as long
// as those do not depend on yet another of them.
func (x *expansion) environment(env map[string]Text) map[string]Text {
	independent := map[string]Text{}
	for name, value := range env {
		trial := expansion{server: x.server, values: x.values}
		expanded := trial.path(string(value))
		if trial.err == nil {
			independent[name] = Text(expanded)
		}
	}
	x.ownEnv = independent
	out := map[string]Text{}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		value := x.path(string(env[name]))
		if value != "" || env[name] == "" || !slices.Contains(DesktopVariables, name) {
			out[name] = Text(value)
		}
	}
	return out
}

// arguments expands Args. A variable that only the entry's own Env has is left
// for the program to expand, as mcp-remote and shells do. That keeps its value
// out of the command line, which every user of the machine can read.
func (x *expansion) arguments(s *Server) []Text {
	var args []Text
	for i, arg := range s.Args {
		valueOf := x.value
		if s.IsScript(i) {
			valueOf = x.scriptValue
		}
		expanded := x.substitute(textfile.ExpandHome(string(arg)), func(v Variable) string {
			if x.isOnlyInOwnEnv(v) {
				return "${" + v.Name + "}"
			}
			return valueOf(v)
		})
		args = append(args, Text(expanded))
	}
	return args
}

func (x *expansion) headers(headers map[string]Text) map[string]Text {
	out := map[string]Text{}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		variables, filled := 0, 0
		expanded := x.substitute(string(headers[name]), func(v Variable) string {
			value := x.value(v)
			variables++
			if value != "" {
				filled++
			}
			return value
		})
		if variables == 0 || filled > 0 {
			out[name] = Text(strings.TrimSpace(expanded))
		}
	}
	return out
}

// url keeps a credential from changing the shape of a URL, unless the URL
// starts with it and so leaves the address to the user.
func (x *expansion) url(text string) string {
	isAddress := strings.HasPrefix(text, "${")
	return x.substitute(text, func(v Variable) string {
		value := x.value(v)
		if x.isGivenCredential(v) && !isAddress {
			value = strings.NewReplacer("+", "%20", "%3A", ":").Replace(url.QueryEscape(value))
		}
		isAddress = false
		return value
	})
}

// shellSyntax are the characters with which a value could end its word in a script.
const shellSyntax = " \t\r\n'\"`$\\;&|<>()"

// scriptValue returns the value of a variable in a shell's script. Any user may
// give a credential, so one that the shell would take for code is refused.
func (x *expansion) scriptValue(v Variable) string {
	value := x.value(v)
	if x.isGivenCredential(v) && strings.ContainsAny(value, shellSyntax) {
		x.fail(fmt.Errorf(`${%s} stands in a shell's script, and its value has characters that the shell would act on; pass it in "env"`, v.Name))
		return ""
	}
	return value
}

// substitute refuses what VS Code would ask its user for, since the server
// would take the placeholder for a key.
func (x *expansion) substitute(text string, value func(Variable) string) string {
	if strings.Contains(text, "${input:") {
		const advice = "write ${NAME} for a variable of the environment, or ${MCP_%s_KEY} for a credential"
		x.fail(fmt.Errorf("only an editor can fill in ${input:…}; "+advice, VariableName(x.server)))
	}
	return Substitute(text, value)
}

// value returns what a variable expands to, and records a failure if it has nothing.
func (x *expansion) value(v Variable) string {
	if x.isOnlyInOwnEnv(v) {
		return string(x.ownEnv[v.Name])
	}
	value, err := x.lookup(v)
	if value == "" && v.Optional {
		return v.Fallback
	}
	x.fail(err)
	return value
}

func (x *expansion) isGivenCredential(v Variable) bool {
	field, isCredential := credentialField(x.server, v)
	return isCredential && x.values.Fields[field] != ""
}

func (x *expansion) isOnlyInOwnEnv(v Variable) bool {
	_, inOwnEnv := x.ownEnv[v.Name]
	if !inOwnEnv || v.Optional {
		return false
	}
	_, err := x.lookup(v)
	return err != nil
}

func (x *expansion) lookup(v Variable) (string, error) {
	if field, ok := credentialField(x.server, v); ok {
		if value := x.values.Fields[field]; value != "" {
			return value, nil
		}
		return "", &MissingCredentialError{Field: field}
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
	return "", fmt.Errorf("the variable %s %s", v.Name, unsetAdvice(v.Name))
}
