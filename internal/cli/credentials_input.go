package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
	"golang.org/x/term"

	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/config/preset"
	"github.com/patchbay/patchbay/internal/gateway/credentials"
)

const maxCredentialInput = 1 << 20

// readFields asks for a server's fields on a terminal, or reads them from a pipe.
func (a *app) readFields(ctx context.Context, status credentials.Status) (map[string]string, error) {
	tty, ok := a.stdin.(*os.File)
	if !ok || !term.IsTerminal(int(tty.Fd())) {
		data, err := io.ReadAll(io.LimitReader(a.stdin, maxCredentialInput))
		if err != nil {
			return nil, err
		}
		data, _ = textfile.Decode(data)
		return parseFields(string(data), status)
	}
	if len(status.Fields) == 0 {
		return nil, fmt.Errorf(`the entry of %s has no ${MCP_%s_<FIELD>}; if it uses OAuth, run "patchbay servers login %[1]s"`, status.ServerName,
			config.VariableName(status.ServerName))
	}
	// In raw mode Ctrl-C is only a key, so the terminal is always restored.
	before, err := term.MakeRaw(int(tty.Fd()))
	if err != nil {
		return nil, err
	}
	defer term.Restore(int(tty.Fd()), before) //nolint:errcheck // Nothing more can be done.
	screen := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{Reader: tty, Writer: a.stderr}, "")
	values := map[string]string{}
	for _, f := range status.Fields {
		values[f.Name], err = askField(screen, f)
		if err != nil || ctx.Err() != nil {
			return nil, errors.New("cancelled; nothing was stored")
		}
	}
	return values, nil
}

func askField(screen *term.Terminal, f preset.Field) (value string, err error) {
	if f.Help != "" {
		fmt.Fprintln(screen, printable(f.Help))
	}
	prompt := printable(f.Label) + ": "
	if f.Optional {
		prompt = printable(f.Label) + " (optional): "
	}
	screen.SetPrompt(prompt)
	for {
		if f.Secret {
			value, err = screen.ReadPassword(prompt)
		} else {
			value, err = screen.ReadLine()
		}
		value = strings.TrimSpace(value)
		if value != "" || f.Optional || err != nil {
			return value, err
		}
	}
}

// parseFields reads a JSON object, NAME=VALUE lines, or bare values. Its errors
// quote nothing of the input.
func parseFields(input string, status credentials.Status) (map[string]string, error) {
	input = strings.TrimSpace(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(input))
	single := len(status.Fields) == 1
	values := objectFields(input)
	if values == nil {
		values = assignedFields(input, status)
	}
	// A key may itself be JSON, or end in "=": then it names no field of ours.
	named := slices.ContainsFunc(slices.Collect(maps.Keys(values)), func(name string) bool { return hasField(status.Fields, name) })
	lines := strings.Split(input, "\n")
	switch {
	case input == "":
		return nil, errors.New("standard input is empty; pipe the credentials in, or run this on a terminal")
	case named || len(status.Fields) == 0 && values != nil:
		return values, nil
	case single:
		return map[string]string{status.Fields[0].Name: input}, nil
	case len(lines) == len(status.Fields):
		values = map[string]string{}
		for i, f := range status.Fields {
			values[f.Name] = strings.TrimSpace(lines[i])
		}
		return values, nil
	}
	var names []string
	for _, f := range status.Fields {
		names = append(names, f.Name)
	}
	return nil, fmt.Errorf("give a JSON object or NAME=VALUE lines; the entry of %s takes these fields: %s", status.ServerName,
		cmp.Or(strings.Join(names, ", "), "none"))
}

// objectFields returns nil unless input is an object of fields, bare or as the
// API takes it.
func objectFields(input string) map[string]string {
	var body struct {
		Fields map[string]config.Text `json:"fields"`
	}
	data, err := hujson.Standardize([]byte(input + "\n")) // The newline ends a last comment.
	if err == nil {
		err = json.Unmarshal(data, &body)
	}
	if err == nil && body.Fields == nil {
		err = json.Unmarshal(data, &body.Fields)
	}
	if err != nil {
		return nil
	}
	values := map[string]string{}
	for name, value := range body.Fields {
		values[name] = string(value)
	}
	return values
}

// assignedFields returns nil unless input is like a .env file. A name may be a
// field's or its variable's.
func assignedFields(input string, status credentials.Status) map[string]string {
	values := map[string]string{}
	for line := range strings.Lines(input) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		name, value, ok := strings.Cut(strings.TrimPrefix(line, "export "), "=")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		if !ok || !config.IsFieldName(name) {
			return nil
		}
		if n := len(value); n >= 2 && value[0] == value[n-1] && (value[0] == '"' || value[0] == '\'') {
			value = value[1 : n-1]
		}
		values[strings.TrimPrefix(name, "MCP_"+config.VariableName(status.ServerName)+"_")] = value
	}
	return values
}
