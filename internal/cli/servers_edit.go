package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/patchbay/patchbay/internal/access/review"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/config/clients"
	"github.com/patchbay/patchbay/internal/gateway"
)

var jsonNull = wire.Raw("null")

func (c *client) entry(ctx context.Context, name string) (wire.Raw, error) {
	var entry json.RawMessage
	err := c.get(ctx, path("/servers/%s/entry", name), &entry)
	return wire.Raw(entry), err
}

func serversShowCommand(a *app) *cobra.Command {
	return a.command("show NAME", "Show a server's entry, with its secrets masked", cobra.ExactArgs(1),
		func(ctx context.Context, c *client, args []string) error {
			entry, err := c.entry(ctx, args[0])
			if err != nil {
				return err
			}
			return a.show(json.RawMessage(entry), func() {
				for line := range strings.SplitSeq(indented(entry), "\n") {
					a.printf("%s\n", review.Visible(line))
				}
			})
		})
}

// entryFlags are the flags of `servers edit` that may be given several times.
type entryFlags struct {
	env, headers, unsetEnv, unsetHeaders, set, unset []string
	organizations                                    []string
}

// plainEntryFlags are the other flags of `servers edit`, each of which sets one key.
var plainEntryFlags = []struct{ flag, key, usage string }{
	{flag: "url", key: "url", usage: "the server's `URL`, in place of any command"},
	{flag: "cwd", key: "cwd", usage: "run the command in `DIR`"},
	{flag: "share", key: "share", usage: "who shares one instance: `global|user|project|session`"},
	{flag: "idle-timeout", key: "idleTimeout", usage: "stop it after this `DURATION` without a call"},
	{flag: "timeout", key: "timeout", usage: "give up on a call after this `DURATION`"},
}

func serversEditCommand(a *app) *cobra.Command {
	var given entryFlags
	var cmd *cobra.Command
	cmd = a.command("edit NAME [URL | -- COMMAND [ARG...]]", "Change a server's entry, and keep its keys and approvals", cobra.MinimumNArgs(1),
		func(ctx context.Context, c *client, args []string) error {
			patch, err := given.patch(c, cmd.Flags(), args[1:])
			switch {
			case err != nil:
				return err
			case len(patch) == 0:
				return a.editInEditor(ctx, c, args[0])
			}
			return a.patchEntry(ctx, c, args[0], patch.Raw())
		})
	cmd.Long = cmd.Short + ".\n\nWithout flags it opens the entry in $VISUAL or $EDITOR. A secret that is left masked keeps its value.\n" +
		"After a change of program or origin, stored keys wait for \"patchbay credentials confirm\"."
	cmd.Example = "  patchbay servers edit memory\n" +
		"  patchbay servers edit memory -- npx -y @modelcontextprotocol/server-memory\n" +
		`  patchbay servers edit docs --timeout 2m --set 'hiddenTools=["delete_*"]'`

	flags := cmd.Flags()
	for _, plain := range plainEntryFlags {
		flags.String(plain.flag, "", plain.usage)
	}
	flags.Bool("lazy", false, "start it on its first call; --lazy=false undoes that")
	flags.StringArrayVarP(&given.env, "env", "e", nil, "set a variable for the command, as `NAME=VALUE`")
	flags.StringArrayVarP(&given.headers, "header", "H", nil, "send a header, as `'Name: value'`")
	flags.StringArrayVar(&given.unsetEnv, "unset-env", nil, "remove the variable `NAME`")
	flags.StringArrayVar(&given.unsetHeaders, "unset-header", nil, "remove the header `NAME`")
	flags.StringSliceVar(&given.organizations, "org", nil, "offer it only to the members of an `ORGANIZATION`; --unset organizations undoes that")
	flags.StringArrayVar(&given.set, "set", nil, "set any key to JSON or to text, as `KEY=VALUE`; oauth.clientId is a key within oauth")
	flags.StringArrayVar(&given.unset, "unset", nil, "remove any `KEY`")
	return cmd
}

// patch returns the merge patch that the flags and the words after the name describe.
func (given *entryFlags) patch(c *client, flags *pflag.FlagSet, words []string) (wire.Object, error) {
	var patch wire.Object
	for _, plain := range plainEntryFlags {
		if flag := flags.Lookup(plain.flag); flag.Changed {
			patch = patch.With(plain.key, wire.Quote(flag.Value.String()))
		}
	}
	if lazy := flags.Lookup("lazy"); lazy.Changed {
		patch = patch.With("lazy", wire.Raw(lazy.Value.String()))
	}
	if flags.Changed("org") {
		patch = patch.With("organizations", wire.Marshal(given.organizations))
	}
	if cwd := wire.String(patch.Get("cwd")); cwd != "" {
		patch = patch.With("cwd", wire.Quote(c.workingDir(cwd, []string{cwd})))
	}
	switch {
	case len(words) == 1 && isWebAddress(words[0]):
		patch = patch.With("url", wire.Quote(words[0]))
	case len(words) > 0:
		patch = patch.With("command", wire.Quote(words[0])).With("args", wire.Marshal(words[1:])).WithDefault("url", jsonNull)
		if cwd := c.workingDir("", words); cwd != "" {
			patch = patch.WithDefault("cwd", wire.Quote(cwd))
		}
	}
	if wire.Present(patch.Get("url")) {
		patch = patch.WithDefault("command", jsonNull).WithDefault("args", jsonNull)
	}
	return given.addRepeatedFlags(patch)
}

func (given *entryFlags) addRepeatedFlags(patch wire.Object) (wire.Object, error) {
	env, envErr := parsePairs(given.env, "--env", "=")
	headers, headersErr := parsePairs(given.headers, "--header", ":")
	set, setErr := parsePairs(given.set, "--set", "=")
	if err := cmp.Or(envErr, headersErr, setErr); err != nil {
		return nil, err
	}
	for _, name := range given.unsetEnv {
		patch = withNested(patch, jsonNull, "env", name)
	}
	for _, name := range given.unsetHeaders {
		patch = withNested(patch, jsonNull, "headers", name)
	}
	for _, key := range given.unset {
		patch = withNested(patch, jsonNull, strings.SplitN(key, ".", 2)...)
	}
	for name, value := range env {
		patch = withNested(patch, wire.Quote(string(value)), "env", name)
	}
	for name, value := range headers {
		patch = withNested(patch, wire.Quote(strings.TrimSpace(string(value))), "headers", name)
	}
	for key, text := range set {
		value := wire.Raw(text)
		if !value.IsValid() {
			value = wire.Quote(string(text))
		}
		patch = withNested(patch, value, strings.SplitN(key, ".", 2)...)
	}
	return patch, nil
}

// withNested returns an object with a value set at a path of keys.
func withNested(object wire.Object, value wire.Raw, keys ...string) wire.Object {
	if len(keys) > 1 {
		value = withNested(wire.Split(object.Get(keys[0])), value, keys[1:]...).Raw()
	}
	return object.With(keys[0], value)
}

func (a *app) patchEntry(ctx context.Context, c *client, name string, patch wire.Raw) error {
	if err := c.do(ctx, http.MethodPatch, path("/servers/%s/entry", name), json.RawMessage(patch), nil); err != nil {
		return err
	}
	if changed, err := config.ParseServer(patch); err == nil && len(clients.TakeKeys(name, changed).Keys) > 0 {
		a.notef("A key that stands in the entry serves every user. For one that each user brings, write ${MCP_%s_KEY}.", config.VariableName(name))
	}
	var status gateway.Status
	if err := c.get(ctx, path("/servers/%s", name), &status); err != nil {
		return err
	}
	a.noteUnknownOrganizations(ctx, c, status.Organizations)
	return a.reportServer(ctx, c, status)
}

// editInEditor sends only what the user changed, so that it undoes nothing that
// someone else changed meanwhile. If that fails, the user's text is kept.
func (a *app) editInEditor(ctx context.Context, c *client, name string) error {
	editor, err := a.editor()
	if err != nil {
		return err
	}
	// A change of nothing is refused for the same reasons as any other, before the user has typed anything.
	var entry json.RawMessage
	if err := c.do(ctx, http.MethodPatch, path("/servers/%s/entry", name), struct{}{}, &entry); err != nil {
		return err
	}
	file, err := os.CreateTemp("", "patchbay-entry-*.json")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, indented(wire.Raw(entry)))
	if err := errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	if err := a.runEditor(editor, file.Name()); err != nil {
		return errors.Join(fmt.Errorf("nothing was changed, because the editor failed: %w", err), os.Remove(file.Name()))
	}

	edited, err := os.ReadFile(file.Name())
	if err != nil {
		return err
	}
	patch, err := config.PatchBetween(wire.Raw(entry), edited)
	switch {
	case err != nil:
	case len(wire.Split(patch)) == 0:
		a.notef("Nothing was changed.")
	default:
		err = a.patchEntry(ctx, c, name, patch)
	}
	if err != nil {
		return fmt.Errorf("%w\nYour text is kept in %s", err, file.Name())
	}
	return os.Remove(file.Name())
}

// editor returns the command line of the user's editor.
func (a *app) editor() (string, error) {
	switch chosen := cmp.Or(trimmedEnv("VISUAL"), trimmedEnv("EDITOR")); {
	case chosen != "":
		return chosen, nil
	case terminalWidth(a.stdout) == 0:
		return "", usagef("say with flags what to change, or set $EDITOR")
	case runtime.GOOS == "windows":
		return "notepad", nil
	}
	return "vi", nil
}

// runEditor has a shell read the editor's command line, as git does, since that may have arguments.
func (a *app) runEditor(editor, file string) error {
	cmd := shellCommand(editor, file)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = a.stdin, a.stdout, a.stderr
	return cmd.Run()
}
