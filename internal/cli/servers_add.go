package cli

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/surface/api"
)

func (a *app) serversAddCommand() *cobra.Command {
	var entry config.Server
	var env, headers []string
	var idleTimeout, timeout, presetName string
	var sandbox sandboxFlags
	cmd := a.command("add (PRESET | NAME URL | NAME -- COMMAND [ARG...])", "Add a server", cobra.MinimumNArgs(1),
		func(ctx context.Context, c *client, args []string) (err error) {
			if presetName == "" && entry.URL == "" {
				presetName = impliedPreset(args)
			}
			switch rest := args[1:]; {
			case presetName != "":
			case len(rest) == 1 && (strings.HasPrefix(rest[0], "http://") || strings.HasPrefix(rest[0], "https://")):
				entry.URL = rest[0]
			case len(rest) > 0:
				entry.Command = rest[0]
				for _, arg := range rest[1:] {
					entry.Args = append(entry.Args, config.Text(arg))
				}
				entry.Cwd = c.workingDir(entry.Cwd, rest)
			case entry.URL == "":
				return usagef(`give the server's URL, or its command after --, or a name from "patchbay servers presets"`)
			}
			entry.Env, err = parsePairs(env, "--env", "=")
			if err != nil {
				return err
			}
			entry.Headers, err = parsePairs(headers, "--header", ":")
			if err != nil {
				return err
			}
			if presetName != "" {
				if err := c.applyPreset(&entry, presetName, args[0], args[1:]); err != nil {
					return err
				}
			}
			c.applySandbox(&entry, sandbox)
			for text, into := range map[*string]*config.Duration{&idleTimeout: &entry.IdleTimeout, &timeout: &entry.Timeout} {
				if *text != "" {
					*into, err = config.ParseDuration(*text)
					if err != nil {
						return usageError{error: err}
					}
				}
			}
			var s gateway.Status
			if err := c.post(ctx, "/servers", api.NewServer{Name: args[0], Entry: json.RawMessage(wire.Marshal(entry))}, &s); err != nil {
				return err
			}
			return a.reportServer(ctx, c, s)
		})
	cmd.Example = "  patchbay servers add context7\n" +
		"  patchbay servers add memory -- npx -y @modelcontextprotocol/server-memory\n" +
		"  patchbay servers add docs https://example.com/mcp --header 'Authorization: Bearer ${DOCS_KEY}'"
	flags := cmd.Flags()
	flags.StringVar(&presetName, "preset", "", "add a `PRESET` under another name, or with further arguments")
	flags.StringVar(&entry.URL, "url", "", "the server's `URL`")
	flags.StringArrayVarP(&env, "env", "e", nil, "set a variable for the command, as `NAME=VALUE`")
	flags.StringArrayVarP(&headers, "header", "H", nil, "send a header, as `'Name: value'`")
	flags.StringVar(&entry.Cwd, "cwd", "", "run the command in `DIR`")
	flags.StringVar((*string)(&entry.Share), "share", "", "who shares one instance: `global|user|project|session`")
	flags.BoolVar((*bool)(&entry.Lazy), "lazy", false, "start it on its first call")
	flags.StringVar(&idleTimeout, "idle-timeout", "", "stop it after this `DURATION` without a call")
	flags.StringVar(&timeout, "timeout", "", "give up on a call after this `DURATION`")
	sandbox.register(flags)
	return cmd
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
