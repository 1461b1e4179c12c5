package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/access/review"
	"github.com/patchbay/patchbay/internal/config/clients"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/surface/api"
)

// moveIn gives a client Patchbay, repeats its rules for the servers that
// Patchbay has too, and offers to take those servers out of it.
func (a *app) moveIn(ctx context.Context, target clients.Client, setup *clients.Setup, o configureOptions, done *configured) error {
	self := launch(o.project)
	withoutMode := self.Args
	self.Args = target.Args()
	if err := setup.AddPatchbay(self, isInstalled); err != nil {
		return err
	}
	if _, err := setup.ReplaceArgs(withoutMode, self.Args); err != nil {
		return err
	}
	if obstacle := setup.Obstacle(); obstacle != "" {
		done.Warnings = append(done.Warnings, obstacle)
	}
	entries, err := setup.ClientEntries()
	if err != nil {
		done.Warnings = append(done.Warnings, err.Error())
	}

	// Without rules to repeat or servers to take out, a daemon is asked only if one is running.
	needsDaemon := o.prune || slices.ContainsFunc(entries, func(e clients.Entry) bool { return e.HasRules() })
	mayPrune := o.prune || !o.dryRun && a.interactive()
	c, err := a.connect(ctx, needsDaemon)
	var rows []importRow
	if err == nil {
		request := importRequest{entries: entries, quarantinesProjects: true, dryRun: true, connects: needsDaemon || mayPrune}
		rows, err = c.importEntries(ctx, request)
	}
	switch {
	case err != nil && o.prune:
		return err
	case err != nil && needsDaemon:
		done.Warnings = append(done.Warnings, "the client's rules were not repeated for Patchbay's names: "+err.Error())
	}
	if err := restateRules(setup, rows, done); err != nil {
		return err
	}
	allowsTools := func(row importRow) bool { return row.Outcome == "present" && !row.Disabled && row.entry.AllowsTools() }
	// Where nothing is new, the entry's mode is one that its user has kept or chosen.
	if slices.ContainsFunc(rows, allowsTools) && len(setup.Changed()) > 0 {
		if err := keepToolsAllowed(ctx, c, target, setup, done); err != nil {
			return err
		}
	}
	return a.prune(ctx, setup, rows, o, done)
}

// keepToolsAllowed keeps a client from starting to ask about the tools that it
// allows, as it would if it had to call them through call_tool_*.
func keepToolsAllowed(ctx context.Context, c *client, target clients.Client, setup *clients.Setup, done *configured) error {
	var list api.ToolList
	err := c.get(ctx, fmt.Sprintf("/tools?limit=1&max_tools=%d&%s", target.MaxTools(), c.projectQuery()), &list)
	if err != nil || list.LeanListsAll {
		return err
	}
	if target.MaxTools() > 0 {
		done.Warnings = append(done.Warnings, "the client cannot take every tool, and will ask about those that it has to call through "+
			`call_tool_*; name the ones that its rules allow in their entries' "alwaysListed"`)
		return nil
	}
	isChanged, err := setup.ReplaceArgs(target.Args(), clients.ArgsForAllTools())
	if isChanged {
		done.Warnings = append(done.Warnings, "the client will be given every tool, since its rules allow tools by name; "+
			`for fewer, name those in their entries' "alwaysListed", and change "--mode all" to "--mode lean"`)
	}
	return err
}

func restateRules(setup *clients.Setup, rows []importRow, done *configured) error {
	for _, row := range rows {
		if row.Outcome != "present" {
			continue
		}
		moved := clients.Moved{Entry: row.entry, Name: row.Name, IsEverywhere: row.Projects == nil}
		moved.Expose = func(tool string) string { return catalog.ExposedName(row.Name, tool) }
		if row.Trial != nil {
			moved.Tools = row.Trial.Tools
		}
		if err := setup.Restate(moved); err != nil {
			return err
		}
		if row.entry.HasRules() && moved.Tools == nil && !row.Disabled {
			const warning = "%s has not listed its tools, so some of its rules may be missing under the new names; run this again once it works"
			done.Warnings = append(done.Warnings, fmt.Sprintf(warning, row.Name))
		}
	}
	return nil
}

// prune takes out the servers whose place Patchbay can take, after asking
// unless it was told to.
func (a *app) prune(ctx context.Context, setup *clients.Setup, rows []importRow, o configureOptions, done *configured) error {
	var prunable []importRow
	var names []string
	obstacle := setup.Obstacle()
	for _, row := range rows {
		if !setup.CanPrune(row.entry) || row.Outcome == "skipped" {
			continue
		}
		reason := cmp.Or(row.reasonToKeep(), obstacle)
		switch {
		case reason == "":
			prunable, names = append(prunable, row), append(names, row.entry.Name)
		case o.prune || row.Outcome == "present" && !row.Disabled:
			done.Kept = append(done.Kept, keptServer{Name: row.entry.Name, Reason: reason})
		}
	}
	if prunable == nil {
		return nil
	}
	// What cannot be kept is said before anything is removed.
	var entries []clients.Entry
	for _, row := range prunable {
		entries = append(entries, row.entry)
		for _, note := range row.Notes {
			a.notef("%s: %s", review.Visible(row.entry.Name), review.Visible(note))
		}
	}
	for _, caveat := range clients.Caveats(entries) {
		a.notef("%s", caveat)
	}
	if !o.prune {
		a.notef("Patchbay has these servers too, so their tools will appear twice: %s", review.Visible(strings.Join(names, ", ")))
		if o.dryRun || !a.interactive() {
			a.notef("To take them out of the client, run this again with --prune.")
			return nil
		}
		if !a.confirm(ctx, "Take them out of the client?") {
			return ctx.Err()
		}
	}
	var err error
	for _, row := range prunable {
		err = errors.Join(err, setup.Prune(row.entry))
	}
	done.Pruned = names
	return err
}

// reasonToKeep says why Patchbay cannot take the place of the row's entry, or returns "".
func (row importRow) reasonToKeep() string {
	switch {
	case row.Outcome == "failed":
		return row.Error
	case row.Outcome != "present":
		return "Patchbay does not have it; run: patchbay import"
	case row.entry.MustStay != "":
		return row.entry.MustStay
	case bool(row.entry.Server.Disabled):
		return "it is switched off"
	case row.Disabled:
		return "it is disabled in Patchbay"
	case row.Quarantined:
		return "it is quarantined in Patchbay; run: patchbay servers approve " + row.Name
	case row.IsUpdate():
		missing := strings.Join(slices.Concat(row.Changed, row.Keys), ", ")
		return fmt.Sprintf("Patchbay's copy lacks some of its settings (%s); run: patchbay import", missing)
	case row.Lacks != nil:
		return "the entry in Patchbay's configuration file lacks some of its settings: " + strings.Join(row.Lacks, ", ")
	case row.Trial == nil: // Nothing is about to be pruned, so it was not tried.
		return ""
	case row.Trial.Error != "":
		return "Patchbay's copy has not connected and listed its tools: " + row.Trial.Error
	}
	for _, name := range row.Trial.Unset {
		if os.Getenv(name) != "" {
			return fmt.Sprintf("it takes %s from the environment, which has it here but not in the daemon", name)
		}
	}
	return ""
}
