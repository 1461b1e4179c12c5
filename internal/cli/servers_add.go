package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/config/clients"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/surface/api"
)

// addFlags are the flags of `servers add`. Those that need no parsing go straight into entry.
type addFlags struct {
	entry                        config.Server
	env, headers                 []string
	idleTimeout, timeout, preset string
	ownKeys                      bool
	sandbox                      sandboxFlags
}

func serversAddCommand(a *app) *cobra.Command {
	var given addFlags
	cmd := a.command("add (PRESET | NAME URL | NAME -- COMMAND [ARG...])", "Add a server", cobra.MinimumNArgs(1),
		func(ctx context.Context, c *client, args []string) error {
			entry, err := given.entryFor(c, args)
			if err != nil {
				return err
			}
			c.applySandbox(&entry, given.sandbox)
			entry.Organizations = given.entry.Organizations
			var status gateway.Status
			request := api.NewServer{Name: args[0], Entry: json.RawMessage(wire.Marshal(entry)), OwnKeys: given.ownKeys}
			if err := c.post(ctx, "/servers", request, &status); err != nil {
				return err
			}
			a.noteUnknownOrganizations(ctx, c, entry.Organizations)
			a.noteKeys(status.Name, entry, given.ownKeys)
			return a.reportServer(ctx, c, status)
		})
	cmd.Example = "  patchbay servers add context7\n" +
		"  patchbay servers add memory -- npx -y @modelcontextprotocol/server-memory\n" +
		"  patchbay servers add docs https://example.com/mcp --header 'Authorization: Bearer ${DOCS_KEY}'"

	flags := cmd.Flags()
	flags.StringVar(&given.preset, "preset", "", "add a `PRESET` under another name, or with further arguments")
	flags.StringVar(&given.entry.URL, "url", "", "the server's `URL`")
	flags.StringArrayVarP(&given.env, "env", "e", nil, "set a variable for the command, as `NAME=VALUE`")
	flags.StringArrayVarP(&given.headers, "header", "H", nil, "send a header, as `'Name: value'`")
	flags.StringVar(&given.entry.Cwd, "cwd", "", "run the command in `DIR`")
	flags.StringVar((*string)(&given.entry.Share), "share", "", "who shares one instance: `global|user|project|session`")
	flags.BoolVar((*bool)(&given.entry.Lazy), "lazy", false, "start it on its first call")
	flags.StringVar(&given.idleTimeout, "idle-timeout", "", "stop it after this `DURATION` without a call")
	flags.StringVar(&given.timeout, "timeout", "", "give up on a call after this `DURATION`")
	flags.BoolVar(&given.ownKeys, "own-keys", false, "keep the keys in the entry as your own credentials; otherwise they serve every user")
	flags.StringSliceVar(&given.entry.Organizations, "org", nil, "offer it only to the members of an `ORGANIZATION`")
	given.sandbox.register(flags)
	return cmd
}

// entryFor returns the entry that the flags and the arguments describe.
func (given addFlags) entryFor(c *client, args []string) (config.Server, error) {
	entry, preset := given.entry, given.preset
	if preset == "" && entry.URL == "" {
		preset = impliedPreset(args)
	}
	switch rest := args[1:]; {
	case preset != "":
	case len(rest) == 1 && isWebAddress(rest[0]):
		entry.URL = rest[0]
	case len(rest) > 0:
		entry.Command = rest[0]
		for _, arg := range rest[1:] {
			entry.Args = append(entry.Args, config.Text(arg))
		}
		entry.Cwd = c.workingDir(entry.Cwd, rest)
	case entry.URL == "":
		return entry, usagef(`give the server's URL, or its command after --, or a name from "patchbay servers presets"`)
	}

	var envErr, headersErr, idleErr, timeoutErr error
	entry.Env, envErr = parsePairs(given.env, "--env", "=")
	entry.Headers, headersErr = parsePairs(given.headers, "--header", ":")
	entry.IdleTimeout, idleErr = parseDurationFlag(given.idleTimeout)
	entry.Timeout, timeoutErr = parseDurationFlag(given.timeout)
	err := cmp.Or(envErr, headersErr, idleErr, timeoutErr)
	if err == nil && preset != "" {
		err = c.applyPreset(&entry, preset, args[0], args[1:])
	}
	return entry, err
}

// noteKeys says whom the keys in a new entry serve, if it has any.
func (a *app) noteKeys(name string, entry config.Server, ownKeys bool) {
	fields := strings.Join(slices.Sorted(maps.Keys(clients.TakeKeys(name, entry).Keys)), ", ")
	switch {
	case fields != "" && ownKeys:
		a.notef("Its keys are stored as your own credentials: %s. Each other user connects their own.", fields)
	case fields != "":
		a.notef("The keys in this entry serve every user. With --own-keys they would be yours alone.")
	case ownKeys:
		a.notef("warning: nothing in the entry looks like a key, so all of it serves every user. "+
			"For a value that each user brings, write ${MCP_%s_KEY}.", config.VariableName(name))
	}
}

func isWebAddress(text string) bool {
	return strings.HasPrefix(text, "http://") || strings.HasPrefix(text, "https://")
}

// parseDurationFlag returns zero for a flag that was not given.
func parseDurationFlag(text string) (config.Duration, error) {
	if text == "" {
		return 0, nil
	}
	duration, err := config.ParseDuration(text)
	if err != nil {
		return 0, usageError{error: err}
	}
	return duration, nil
}

// workingDir makes sure that relative paths mean to the daemon what they mean
// here, if it runs on this machine.
func (c *client) workingDir(cwd string, command []string) string {
	if c.remote || strings.HasPrefix(cwd, "~") || strings.Contains(cwd, "${") {
		return cwd
	}
	for _, word := range command {
		if _, err := os.Stat(word); cwd != "" || err == nil && !filepath.IsAbs(word) {
			if dir, err := filepath.Abs(cwd); err == nil {
				return dir
			}
		}
	}
	return cwd
}

// parsePairs splits the values of a flag. Its error quotes none: they may be keys.
func parsePairs(values []string, flag, separator string) (map[string]config.Text, error) {
	m := map[string]config.Text{}
	for _, pair := range values {
		name, value, ok := strings.Cut(pair, separator)
		if !ok {
			return nil, usagef("%s takes a name, then %q, then a value", flag, separator)
		}
		m[strings.TrimSpace(name)] = config.Text(value)
	}
	return m, nil
}
