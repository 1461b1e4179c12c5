package web

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/config/clients"
	"github.com/patchbay/patchbay/internal/gateway/servers"
)

// pastedServers reads JSON in any of the shapes that servers' READMEs print.
// name is needed for a bare entry, and renames an entry that is alone.
func pastedServers(text, name string) (incoming []servers.Incoming, err error) {
	entries, err := clients.ParsePasted(withoutFence(text), name)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		if e.Err != nil {
			return nil, fmt.Errorf("%s: %w", e.Name, e.Err)
		} else if !e.Server.IsPatchbay() {
			incoming = append(incoming, servers.Incoming{Name: e.Name, Entry: e.Server})
		}
	}
	switch {
	case len(incoming) == 0:
		return nil, errors.New("the only server in this is Patchbay itself")
	case len(incoming) == 1:
		incoming[0].Name = cmp.Or(name, incoming[0].Name)
	case name != "":
		return nil, fmt.Errorf("this has %d servers, each with a name of its own; leave the name empty", len(incoming))
	}
	return incoming, nil
}

// withoutFence takes off the lines of backticks that come along when a README is copied as Markdown.
func withoutFence(text string) []byte {
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, "```") {
		_, text, _ = strings.Cut(text, "\n")
	}
	return wire.Raw(strings.TrimSuffix(text, "```"))
}

// pastedEnv reads lines of NAME=VALUE, typed or taken from a .env file. A value
// without quotes is kept as it is, since a key may well have a # or a quote in
// it. The errors quote no line, which may be a key.
func pastedEnv(text string) (map[string]config.Text, error) {
	variables := map[string]config.Text{}
	for i, line := range strings.Split(strings.TrimPrefix(text, "\uFEFF"), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		name, value, hasValue := strings.Cut(line, "=")
		words := strings.Fields(name)
		if len(words) == 2 && words[0] == "export" {
			words = words[1:]
		}
		if !hasValue || len(words) != 1 {
			return nil, fmt.Errorf("line %d of the environment must be NAME=VALUE", i+1)
		}
		value = strings.TrimSpace(value)
		if strings.IndexAny(value, `"'`) != 0 {
			value, _, _ = strings.Cut(value, " #")
			variables[words[0]] = config.Text(strings.TrimSpace(value))
			continue
		}
		quoted, err := config.ParseEnv("", []byte("VALUE="+value))
		if err != nil {
			return nil, fmt.Errorf(`line %d of the environment must close its quotes, with \n for a line break and \\ for a backslash`, i+1)
		}
		variables[words[0]] = quoted["VALUE"]
	}
	return variables, nil
}
