package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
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
	File string `json:"file"`
	Runs string `json:"runs,omitempty"`
	// Summary says what was carried over, and Notes what was not.
	Summary []string `json:"summary,omitempty"`
	Notes   []string `json:"notes,omitempty"`
	entry   clients.Entry
}

func (row importRow) isAdded() bool { return row.Outcome == "added" }

// importReport is what `import` prints as JSON.
type importReport struct {
	Servers []importRow `json:"servers"`
	Caveats []string    `json:"caveats,omitempty"`
}

type importOptions struct{ dryRun, yes bool }

func importCommand(a *app) *cobra.Command {
	var o importOptions
	cmd := &cobra.Command{
		Use: "import [FILE...]", Short: "Add the servers that your coding clients have",
		Long: "Add the servers in these files or, without any, in those of " + strings.Join(clients.Names(), ", ") + ".\n" +
			"Keys go into the vault. Servers found in the current project's files are quarantined; name a file to trust it.",
		RunE: func(cmd *cobra.Command, paths []string) error { return a.importServers(cmd.Context(), paths, o) },
	}
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "only show what would be added")
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "do not ask; without a terminal nothing is asked anyway")
	return cmd
}

func (a *app) importServers(ctx context.Context, paths []string, o importOptions) error {
	entries, failures := readClients(paths)
	if len(entries) == 0 && failures != nil {
		return failures
	}
	c, err := a.connect(ctx, true)
	if err != nil {
		return err
	}
	asks := !o.dryRun && !o.yes && a.interactive()
	request := importRequest{entries: entries, quarantinesProjects: len(paths) == 0, dryRun: o.dryRun || asks}
	rows, err := c.importEntries(ctx, request)
	if err != nil {
		return err
	}
	report := importReport{Servers: rows, Caveats: clients.Caveats(entries)}
	if err := a.show(report, func() { printImport(a, report) }); err != nil {
		return err
	}

	hasWork := slices.ContainsFunc(rows, importRow.isAdded) || slices.ContainsFunc(rows, importRow.IsUpdate)
	if asks && hasWork {
		request.dryRun = !a.confirm(ctx, "Add them?")
	}
	if asks && !request.dryRun {
		rows, err = c.importEntries(ctx, request)
		if err != nil {
			return err
		}
	}
	a.summarizeImport(rows, request.dryRun)
	for _, row := range rows {
		if row.Outcome == "failed" {
			failures = errors.Join(failures, fmt.Errorf("%s: %s: %s", row.File, row.entry.Name, row.Error))
		}
	}
	return failures
}

// readClients reads the files at paths, or else all that it can find. One that
// it cannot read does not keep it from the rest.
func readClients(paths []string) (entries []clients.Entry, failures error) {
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
		entries, failures = append(entries, found...), errors.Join(failures, err)
	}
	return entries, failures
}

// An importRequest is some of the clients' entries, and what to do with them.
type importRequest struct {
	entries []clients.Entry
	// quarantinesProjects is set if the user did not name the projects' files.
	quarantinesProjects bool
	dryRun              bool
	// connects has the daemon try its copy of each entry.
	connects bool
}

// importEntries offers entries to the daemon, and returns a row for each.
func (c *client) importEntries(ctx context.Context, request importRequest) ([]importRow, error) {
	rows := []importRow{}
	body := api.Import{Servers: []api.ImportServer{}, DryRun: request.dryRun, Connect: request.connects}
	body.Project, _ = os.Getwd() // Without one the servers are tried outside any project.
	for _, e := range request.entries {
		row := importRow{Imported: servers.Imported{Name: e.Name}, File: e.File.Path, entry: e}
		reason := e.SkipReason(c.URL)
		switch {
		case reason != "":
			row.Outcome, row.Notes = "skipped", []string{reason}
		case e.Err != nil:
			row.Outcome, row.Error = "failed", e.Err.Error()
		default:
			row.Runs, row.Notes = clients.Describe(e.Name, e.Server), e.Notes
			body.Servers = append(body.Servers, api.ImportServer{
				NewServer:  api.NewServer{Name: e.Name, Entry: json.RawMessage(wire.Marshal(e.Server))},
				Client:     e.File.Client.Name,
				Quarantine: request.quarantinesProjects && e.File.Project != "",
			})
		}
		rows = append(rows, row)
	}
	var result api.ImportResult
	err := c.post(ctx, "/import", body, &result)
	// An older daemon refuses the member "project". That is as well, since it would drop the entries' refusals.
	if refusal, ok := errors.AsType[*apiError](err); ok && refusal.status == http.StatusUnprocessableEntity {
		return nil, fmt.Errorf(`%w; if the daemon is older than this program, run "patchbay stop" and try again`, err)
	}
	if err != nil {
		return nil, err
	}
	for i := range rows {
		row := &rows[i]
		if row.Outcome == "" && len(result.Servers) > 0 {
			row.Imported, result.Servers = result.Servers[0], result.Servers[1:]
			row.Summary = row.entry.Summary(row.Name)
		}
	}
	return rows, nil
}

var importMarks = map[string]cell{
	"added":   {text: "+", color: green},
	"merged":  {text: "=", color: dim},
	"present": {text: "=", color: dim},
	"skipped": {text: "-", color: dim},
	"failed":  {text: "✗", color: red},
}

func printImport(a *app, report importReport) {
	for i, row := range report.Servers {
		if i == 0 || row.File != report.Servers[i-1].File {
			a.printf("%s\n", shortPath(row.File))
		}
		headline, details := row.describe()
		mark := importMarks[row.Outcome]
		fmt.Fprint(a.stdout, "  ", a.paint(mark.color, mark.text))
		a.printf(" %s: %s\n", review.Visible(row.Name), review.Visible(headline))
		for _, detail := range details {
			a.printf("      %s\n", review.Visible(detail))
		}
	}
	for _, caveat := range report.Caveats {
		a.printf("%s\n", caveat)
	}
}

// describe returns what to say of a row beside its name, and on the lines below.
func (row importRow) describe() (headline string, details []string) {
	switch row.Outcome {
	case "skipped":
		return row.Notes[0], nil
	case "failed":
		return row.Error, nil
	case "merged":
		headline = "the same server as above"
	case "present":
		headline = "already in Patchbay"
	default:
		headline = row.Runs
	}
	if row.isAdded() || row.Changed != nil {
		details = row.Summary
	}
	return headline, slices.Concat(details, row.Notes, row.Remarks(row.entry.Server))
}

func (a *app) summarizeImport(rows []importRow, dryRun bool) {
	count := func(matches func(importRow) bool) int {
		names := map[string]bool{}
		for _, row := range rows {
			if matches(row) {
				names[row.Name] = true
			}
		}
		return len(names)
	}
	added, updated := count(importRow.isAdded), count(importRow.IsUpdate)
	amount := english.Plural(added, "server", "")
	if updated > 0 {
		amount += ", with changes to " + english.Plural(updated, "other", "")
	}
	switch {
	case a.json:
	case len(rows) == 0:
		a.notef("No client's configuration has a server. Name a file, or run: patchbay servers add")
	case added+updated == 0:
		a.notef("Nothing to add.")
	case dryRun:
		a.notef("Would add %s. Nothing was changed.", amount)
	default:
		first := rows[slices.IndexFunc(rows, func(row importRow) bool { return row.isAdded() || row.IsUpdate() })]
		a.notef("Added %s. Next: patchbay configure %s", amount, cmp.Or(first.entry.File.Client.Name, "CLIENT"))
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
