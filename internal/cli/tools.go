package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/url"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway/search"
	"github.com/patchbay/patchbay/internal/surface/api"
)

func toolsCommand(a *app) *cobra.Command {
	return group("tools", "List, search, describe and call tools",
		toolsListCommand(a),
		toolsSearchCommand(a),
		toolsForgetCommand(a),
		a.command("describe NAME", "Show a tool and its input schema", cobra.ExactArgs(1), func(ctx context.Context, c *client, args []string) error {
			var t api.Tool
			if err := c.get(ctx, path("/tools/%s?", args[0])+c.projectQuery(), &t); err != nil {
				return err
			}
			return a.show(t, func() {
				a.printf("%s (%s of %s)\n\n%s\n\nInput schema:\n%s\n", t.ExposedName, t.Name, t.Server,
					strings.TrimSpace(t.Description), indented(wire.Get(wire.Raw(t.Definition), "inputSchema")))
			})
		}),
		toolsCallCommand(a),
	)
}

// projectQuery names the working directory as the caller's project, so that a
// command has the tools that a client started there would have.
func (c *client) projectQuery() string {
	dir, err := os.Getwd()
	if err != nil || c.remote {
		return ""
	}
	return url.Values{"project": {dir}}.Encode()
}

func indented(raw wire.Raw) string {
	var out bytes.Buffer
	_ = json.Indent(&out, raw, "", "  ") // The daemon sends valid JSON.
	return out.String()
}

func toolsListCommand(a *app) *cobra.Command {
	var server string
	cmd := a.command("list [SERVER]", "List the tools", cobra.MaximumNArgs(1), func(ctx context.Context, c *client, args []string) error {
		route := "/tools"
		if len(args) > 0 {
			server = args[0]
		}
		if server != "" {
			route = path("/servers/%s/tools", server)
		}
		var list api.ToolList
		if err := c.get(ctx, route+"?"+c.projectQuery(), &list); err != nil {
			return err
		}
		return a.show(list, func() {
			var rows [][]any
			for _, t := range list.Tools {
				rows = append(rows, []any{t.ExposedName, search.Summary(t.Description)})
			}
			a.table([]string{"NAME", "DESCRIPTION"}, rows)
		})
	})
	cmd.Flags().StringVar(&server, "server", "", "list only the tools of this `SERVER`")
	return cmd
}

func toolsCallCommand(a *app) *cobra.Command {
	var flag string
	cmd := a.command("call NAME [JSON | - | KEY=VALUE...]", "Call a tool", cobra.MinimumNArgs(1),
		func(ctx context.Context, c *client, args []string) error {
			if flag != "" {
				args = append(args, flag)
			}
			arguments, err := a.toolArguments(ctx, c, args[0], args[1:])
			if err != nil {
				return err
			}
			var result json.RawMessage
			route := path("/tools/%s/call?", args[0]) + c.projectQuery()
			if err := c.post(ctx, route, api.ToolCall{Arguments: json.RawMessage(arguments)}, &result); err != nil {
				return err
			}
			if err := a.show(result, func() { printResult(a, wire.Split(wire.Raw(result))) }); err != nil {
				return err
			}
			if wire.IsTrue(wire.Get(wire.Raw(result), "isError")) {
				return exitStatus(1)
			}
			return nil
		})
	cmd.Example = "  patchbay tools call files__read_text_file path=README.md head=5\n" +
		`  patchbay tools call files__read_text_file '{"path": "README.md"}'`
	cmd.Flags().StringVar(&flag, "args", "", "the arguments, as a `JSON` object")
	return cmd
}

// toolArguments reads one JSON object, or pairs. A pair's value is JSON if it
// parses as that and the tool's schema does not want a string.
func (a *app) toolArguments(ctx context.Context, c *client, name string, words []string) (wire.Raw, error) {
	if len(words) == 0 {
		return nil, nil
	}
	if text := []byte(strings.TrimSpace(words[0])); len(words) == 1 && (words[0] == "-" || bytes.HasPrefix(text, []byte("{"))) {
		if words[0] == "-" {
			data, err := io.ReadAll(a.stdin)
			if err != nil {
				return nil, err
			}
			text, _ = textfile.Decode(data)
		}
		if err := json.Unmarshal(text, new(map[string]json.RawMessage)); err != nil {
			return nil, usagef("the arguments are not a JSON object: %w", err)
		}
		return text, nil
	}
	var t api.Tool
	if err := c.get(ctx, path("/tools/%s?", name)+c.projectQuery(), &t); err != nil {
		return nil, err
	}
	var arguments wire.Object
	for _, word := range words {
		key, text, ok := strings.Cut(word, "=")
		if !ok {
			return nil, usagef("give the arguments as one JSON object, or each as KEY=VALUE")
		}
		value := wire.Raw(text)
		if !value.IsValid() || bytes.Contains(wire.Get(wire.Raw(t.Definition), "inputSchema", "properties", key, "type"), []byte(`"string"`)) {
			value = wire.Quote(text)
		}
		arguments = arguments.With(key, value)
	}
	return arguments.Raw(), nil
}

func printResult(a *app, result wire.Object) {
	blocks := 0
	for block := range wire.Elements(result.Get("content")) {
		blocks++
		field := func(path ...string) string { return wire.String(wire.Get(block, path...)) }
		switch kind := field("type"); kind {
		case "text":
			a.printf("%s\n", strings.TrimSuffix(field("text"), "\n"))
		case "image", "audio":
			a.printf("[%s, %s; --json gives its data]\n", field("mimeType"), humanize.IBytes(uint64(len(field("data"))*3/4)))
		default:
			a.printf("%s\n", indented(block))
		}
	}
	if structured := result.Get("structuredContent"); blocks == 0 && structured != nil {
		a.printf("%s\n", indented(structured))
	}
}
