package cli

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/workspace"
)

func templatesCommand(a *app) *cobra.Command {
	return group("templates", "List and change the templates that workspaces are made from",
		a.command("list", "List templates", cobra.NoArgs, a.listTemplates),
		a.command("show NAME", "Describe a template", cobra.ExactArgs(1), func(ctx context.Context, c *client, args []string) error {
			var t workspace.Template
			if err := c.get(ctx, path("/templates/%s", args[0]), &t); err != nil {
				return err
			}
			return a.show(t, func() { printTemplate(a, t) })
		}),
		a.command("add NAME FILE", "Add or replace a template from a JSON file, or from standard input for -", cobra.ExactArgs(2), a.addTemplate),
		a.command("remove NAME", "Remove a template", cobra.ExactArgs(1), func(ctx context.Context, c *client, args []string) error {
			if err := c.delete(ctx, path("/templates/%s", args[0])); err != nil {
				return err
			}
			a.notef("Removed %s.", args[0])
			return nil
		}),
		a.command("approve NAME", "Approve a template that changed in the configuration file", cobra.ExactArgs(1),
			func(ctx context.Context, c *client, args []string) error {
				if err := c.post(ctx, path("/templates/%s/approve", args[0]), nil, nil); err != nil {
					return err
				}
				a.notef("Approved %s.", args[0])
				return nil
			}),
	)
}

func (a *app) listTemplates(ctx context.Context, c *client, _ []string) error {
	var list api.TemplateList
	if err := c.get(ctx, "/templates", &list); err != nil {
		return err
	}
	return a.show(list, func() {
		var rows [][]any
		for _, t := range list.Templates {
			var parameters []string
			for _, p := range t.Parameters {
				parameters = append(parameters, p.Name)
			}
			source := cell{text: t.Source}
			if t.Held {
				source = cell{text: t.Source + " (held)", color: yellow}
			}
			rows = append(rows, []any{t.Name, t.Organization, source, t.Driver, strings.Join(parameters, ", "), cmp.Or(t.Description, t.Repo)})
		}
		a.table([]string{"NAME", "ORGANIZATION", "SOURCE", "DRIVER", "PARAMETERS", "DESCRIPTION"}, rows)
	})
}

func printTemplate(a *app, t workspace.Template) {
	var rows [][]any
	for _, row := range [][2]string{
		{"Name", t.Organization + "/" + t.Name}, {"Description", t.Description}, {"Source", t.Source}, {"Driver", t.Driver},
		{"Image", t.Image}, {"Network", t.Network}, {"Reads", strings.Join(t.Read, ", ")}, {"Repository", t.Repo}, {"Ref", t.Ref},
		{"Environment", strings.Join(t.Env, ", ")}, {"Idle stop", t.IdleStop},
	} {
		if row[1] != "" {
			rows = append(rows, []any{cell{text: row[0], color: dim}, row[1]})
		}
	}
	for _, p := range t.Parameters {
		usage := "default " + cmp.Or(p.Default, "empty")
		if p.Required {
			usage = "required"
		}
		rows = append(rows, []any{
			cell{text: "Parameter", color: dim},
			p.Name + " (" + cmp.Or(strings.Join(p.Options, "|"), p.Type) + ", " + usage + ") " + p.Description,
		})
	}
	a.table(nil, rows)
	if t.Setup != "" {
		a.printf("\nSetup script:\n%s\n", t.Setup)
	}
}

func (a *app) addTemplate(ctx context.Context, c *client, args []string) error {
	read := func() ([]byte, error) { return os.ReadFile(args[1]) }
	if args[1] == "-" {
		read = func() ([]byte, error) { return io.ReadAll(a.stdin) }
	}
	data, err := read()
	if err != nil {
		return err
	}
	definition, err := config.ParseTemplate(args[1], data)
	if err != nil {
		return err
	}
	definition.Repo = absoluteRepo(definition.Repo)
	var t workspace.Template
	if err := c.do(ctx, http.MethodPut, path("/templates/%s", args[0]), wire.Marshal(definition), &t); err != nil {
		return err
	}
	return a.show(t, func() { printTemplate(a, t) })
}
