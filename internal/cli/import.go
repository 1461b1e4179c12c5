package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/patchbay/patchbay/internal/access/review"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config/clients"
	"github.com/patchbay/patchbay/internal/gateway/servers"
	"github.com/patchbay/patchbay/internal/surface/api"
)

// An importRow is one entry of a client's file, and what became of it.
type importRow struct {
	servers.Imported
	File  string   `json:"file"`
	Runs  string   `json:"runs,omitempty"`
	Notes []string `json:"notes,omitempty"`
	entry clients.Entry
}

func (a *app) importCommand() *cobra.Command {
	var dryRun, yes bool
	cmd := &cobra.Command{
		Use: "import [FILE...]", Short: "Add the servers that your coding clients have",
		Long: "Add the servers in these files or, without any, in those of " + strings.Join(clients.Names(), ", ") + ".\n" +
			"Keys go into the vault. Servers found in the current project's files are quarantined; name a file to trust it.",
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only show what would be added")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask; without a terminal nothing is asked anyway")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		ctx := cmd.Context()
		entries, unread := readClients(paths)
		if len(entries) == 0 && unread != nil {
			return unread
		}
		c, err := a.connect(ctx, true)
		if err != nil {
			return err
		}
		ask := !dryRun && !yes && a.interactive()
		rows, err := c.importEntries(ctx, entries, len(paths) == 0, dryRun || ask)
		if err == nil {
			err = a.show(struct {
				Servers []importRow `json:"servers"`
			}{rows}, func() { a.printImport(rows) })
		}
		if err == nil && ask && count(rows, "added") > 0 {
			if dryRun = !a.confirm(ctx, "Add them?"); !dryRun {
				rows, err = c.importEntries(ctx, entries, len(paths) == 0, false)
			}
		}
		if err != nil {
			return err
		}
		a.summarizeImport(rows, dryRun)
		for _, row := range rows {
			if row.Outcome == "failed" {
				unread = errors.Join(unread, fmt.Errorf("%s: %s: %s", row.File, row.entry.Name, row.Error))
			}
		}
		return unread
	}
	return cmd
}

// readClients reads the files at paths, or else all that it can find. One that
// it cannot read does not keep it from the rest.
func readClients(paths []string) (entries []clients.Entry, unread error) {
	machine, err := clients.ThisMachine()
	if err != nil {
		return nil, err
	}
	var files []clients.File
	for _, path := range paths {
		files = append(files, machine.File(path))
	}
	if files == nil {
		files = machine.Discover()
	}
	for _, f := range files {
		found, err := f.Entries()
		if err == nil && len(found) == 0 && len(paths) > 0 {
			err = fmt.Errorf(`%s has no servers; they would be under a key such as "mcpServers"`, f.Path)
		}
		entries, unread = append(entries, found...), errors.Join(unread, err)
	}
	return entries, unread
}

// importEntries offers entries to the daemon. Those of a project are
// quarantined if the user did not name their file.
func (c *client) importEntries(ctx context.Context, entries []clients.Entry, discovered, dryRun bool) ([]importRow, error) {
	rows, request := []importRow{}, api.Import{Servers: []api.ImportServer{}, DryRun: dryRun}
	for _, e := range entries {
		row := importRow{Imported: servers.Imported{Name: e.Name}, File: e.File.Path, entry: e}
		switch {
		case e.IsDaemonAt(c.URL):
			row.Outcome, row.Notes = "skipped", []string{"is Patchbay itself"}
		case errors.Is(e.Err, clients.ErrExtension):
			row.Outcome, row.Notes = "skipped", []string{e.Err.Error()}
		case e.Err != nil:
			row.Outcome, row.Error = "failed", e.Err.Error()
		default:
			row.Runs, row.Notes = clients.Describe(e.Name, e.Server), e.Notes
			request.Servers = append(request.Servers, api.ImportServer{Client: e.File.Client.Name, Quarantine: discovered && e.File.Project != "",
				NewServer: api.NewServer{Name: e.Name, Entry: json.RawMessage(wire.Marshal(e.Server))}})
		}
		rows = append(rows, row)
	}
	var result api.ImportResult
	if err := c.post(ctx, "/import", request, &result); err != nil {
		return nil, err
	}
	for i := range rows {
		if rows[i].Outcome == "" && len(result.Servers) > 0 {
			rows[i].Imported, result.Servers = result.Servers[0], result.Servers[1:]
		}
	}
	return rows, nil
}

func count(rows []importRow, outcome string) int {
	return len(slices.DeleteFunc(slices.Clone(rows), func(row importRow) bool { return row.Outcome != outcome }))
}

func (a *app) printImport(rows []importRow) {
	marks := map[string]cell{"added": {"+", green}, "merged": {"=", dim}, "present": {"=", dim}, "skipped": {"-", dim}, "failed": {"✗", red}}
	for i, row := range rows {
		if i == 0 || row.File != rows[i-1].File {
			a.printf("%s\n", shortPath(row.File))
		}
		detail := cmp.Or(row.Error, row.Runs)
		var notes []string
		switch row.Outcome {
		case "added":
			notes = row.Notes
			if row.Keys != nil {
				notes = append(notes, "its keys go into the vault: "+strings.Join(row.Keys, ", "))
			}
			if row.Disabled {
				notes = append(notes, "disabled, as in the client")
			}
			if row.Quarantined {
				notes = append(notes, "quarantined, since it comes with the project: patchbay servers approve "+row.Name)
			}
		case "merged":
			detail = "the same server as above"
		case "present":
			detail = "already in Patchbay"
		case "skipped":
			detail = row.Notes[0]
		}
		fmt.Fprint(a.stdout, "  ", a.paint(marks[row.Outcome].color, marks[row.Outcome].text))
		a.printf(" %s: %s\n", review.Visible(row.Name), review.Visible(detail))
		for _, note := range notes {
			a.printf("      %s\n", review.Visible(note))
		}
	}
}

func (a *app) summarizeImport(rows []importRow, dryRun bool) {
	added := english.Plural(count(rows, "added"), "server", "")
	switch {
	case a.json:
	case len(rows) == 0:
		a.notef("No client's configuration has a server. Name a file, or run: patchbay servers add")
	case count(rows, "added") == 0:
		a.notef("Nothing to add.")
	case dryRun:
		a.notef("Would add %s. Nothing was changed.", added)
	default:
		i := slices.IndexFunc(rows, func(row importRow) bool { return row.Outcome == "added" })
		a.notef("Added %s. Next: patchbay configure %s", added, cmp.Or(rows[i].entry.File.Client.Name, "CLIENT"))
	}
}

func shortPath(path string) string {
	home, _ := os.UserHomeDir()
	if rest, err := filepath.Rel(home, path); err == nil && filepath.IsLocal(rest) {
		return filepath.Join("~", rest)
	}
	return path
}

// interactive reports whether a person is there to be asked.
func (a *app) interactive() bool {
	f, ok := a.stdin.(*os.File)
	return ok && !a.json && term.IsTerminal(int(f.Fd()))
}
