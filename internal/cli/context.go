package cli

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/project"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/agent"
	"github.com/patchbay/patchbay/internal/workspace/sources"
)

func contextCommand(a *app) *cobra.Command {
	var name, socket, dir string
	open := func(ctx context.Context) (project.Context, error) {
		if socket != "" {
			client := agent.NewClient(func(ctx context.Context) (net.Conn, error) { return agent.Dial(ctx, socket) }, "")
			return project.Remote{Agent: client, Explain: agent.Plain}, nil
		}
		name = cmp.Or(name, os.Getenv(workspace.IDVariable))
		if name != "" && dir == "" {
			c, err := a.connect(ctx, false)
			return restContext{client: c, base: path("/workspaces/%s/context", name)}, err
		}
		tracker, err := openContext(cmp.Or(dir, "."))
		return project.Local{Tracker: tracker}, err
	}
	command := func(use, short string, args cobra.PositionalArgs, run func(context.Context, project.Context, []string) error) *cobra.Command {
		return &cobra.Command{Use: use, Short: short, Args: args, RunE: func(cmd *cobra.Command, args []string) error {
			place, err := open(cmd.Context())
			if err != nil {
				return err
			}
			return run(cmd.Context(), place, args)
		}}
	}
	cmd := group("context", "Show a project's instructions, skills and servers",
		command("list", "List the context sources", cobra.NoArgs, a.listSources),
		command("show (SOURCE | NAME [FILE])", "Show a source's resources, or a skill or an instruction file", cobra.RangeArgs(1, 2), a.showContext),
		command("add PATH", "Add a folder or a file as a source", cobra.ExactArgs(1),
			func(ctx context.Context, place project.Context, args []string) error {
				source, err := place.Add(ctx, args[0])
				if err != nil {
					return err
				}
				return a.show(source, func() { a.notef("Added %s.", source.Path) })
			}),
		command("remove PATH", "Remove an added source", cobra.ExactArgs(1), func(ctx context.Context, place project.Context, args []string) error {
			return place.Remove(ctx, args[0])
		}),
		command("snapshot", "List every resource", cobra.NoArgs, func(ctx context.Context, place project.Context, _ []string) error {
			return a.printSnapshot(place.Snapshot(ctx, false))
		}),
		command("resync", "Read every source again, and list the resources", cobra.NoArgs,
			func(ctx context.Context, place project.Context, _ []string) error {
				return a.printSnapshot(place.Snapshot(ctx, true))
			}),
	)
	cmd.PersistentFlags().StringVarP(&name, "workspace", "w", "", "use this `WORKSPACE` (default: the one that this runs in)")
	cmd.PersistentFlags().StringVar(&socket, "socket", "", "ask the standalone agent at this `PATH`")
	cmd.PersistentFlags().StringVar(&dir, "dir", "", "read this `DIR` (default: the working directory)")
	cmd.MarkFlagsMutuallyExclusive("workspace", "socket", "dir")
	return cmd
}

func (a *app) listSources(ctx context.Context, place project.Context, _ []string) error {
	list, err := place.Sources(ctx)
	if err != nil {
		return err
	}
	return a.show(api.SourceList{Sources: list}, func() {
		var rows [][]any
		for _, s := range list {
			kind := "added"
			if s.Builtin {
				kind = "built in"
			}
			rows = append(rows, []any{kind, s.Path})
		}
		a.table([]string{"KIND", "PATH"}, rows)
	})
}

// showContext prints the skill or instruction file that the arguments name. If
// there is none and the argument is a source's path, it lists that source's
// resources.
func (a *app) showContext(ctx context.Context, place project.Context, args []string) error {
	document, unreadable := sources.ReadWhole(func(offset int64) (sources.Document, error) {
		return place.Read(ctx, sources.Query{Name: args[0], File: append(args, "")[1], Offset: offset})
	})
	if unreadable == nil {
		return a.show(document, func() {
			a.printf("%s\n", strings.TrimRight(document.Content, "\n"))
			if len(document.Files) > 0 {
				a.notef("\nSupport files: %s", strings.Join(document.Files, ", "))
			}
		})
	}
	list, err := place.Sources(ctx)
	if err != nil || len(args) > 1 {
		return cmp.Or(err, unreadable)
	}
	// The first source is the project's directory, where relative paths start.
	wanted := textfile.ExpandHome(args[0])
	if !filepath.IsAbs(wanted) {
		wanted = filepath.Join(list[0].Path, wanted)
	}
	if !slices.ContainsFunc(list, func(s sources.Source) bool { return s.Path == filepath.Clean(wanted) }) {
		return unreadable
	}
	snapshot, err := place.Snapshot(ctx, false)
	if err != nil {
		return err
	}
	part := *snapshot
	part.Resources = slices.DeleteFunc(slices.Clone(part.Resources), func(r sources.Resource) bool { return r.SourcePath != filepath.Clean(wanted) })
	return a.printSnapshot(&part, nil)
}

func (a *app) printSnapshot(s *sources.Snapshot, err error) error {
	if err != nil {
		return err
	}
	return a.show(api.ContextSnapshot{Snapshot: s}, func() {
		var rows [][]any
		for _, r := range s.Resources {
			status := cell{text: string(r.Status), color: green}
			if r.Status != sources.OK {
				status.color = yellow
			}
			rows = append(rows, []any{r.Kind, r.Path(), status, r.Size, cmp.Or(r.Error, r.Description, r.Source)})
		}
		a.table([]string{"KIND", "NAME", "STATUS", "BYTES", "DETAIL"}, rows)
		a.notef("\nVersion %d, hash %.12s. %s", s.Version, s.AggregateHash, s.Error)
	})
}

// restContext is a workspace's context, through the daemon.
type restContext struct {
	*client
	base string
}

func (r restContext) Sources(ctx context.Context) ([]sources.Source, error) {
	var list api.SourceList
	err := r.get(ctx, r.base+"/sources", &list)
	return list.Sources, err
}

func (r restContext) Add(ctx context.Context, path string) (source sources.Source, err error) {
	err = r.post(ctx, r.base+"/sources", api.SourcePath{Path: path}, &source)
	return source, err
}

func (r restContext) Remove(ctx context.Context, path string) error {
	return r.delete(ctx, r.base+"/sources?path="+url.QueryEscape(path))
}

func (r restContext) Snapshot(ctx context.Context, resync bool) (_ *sources.Snapshot, err error) {
	var body api.ContextSnapshot
	if resync {
		err = r.post(ctx, r.base+"/resync", nil, &body)
	} else {
		err = r.get(ctx, r.base, &body)
	}
	return body.Snapshot, err
}

func (r restContext) Read(ctx context.Context, q sources.Query) (document sources.Document, err error) {
	query := url.Values{"name": {q.Name}, "file": {q.File}, "offset": {strconv.FormatInt(q.Offset, 10)}}
	err = r.get(ctx, r.base+"/content?"+query.Encode(), &document)
	return document, err
}
