package cli

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/config/clients"
)

type configureOptions struct{ project, dryRun, remove, prune bool }

// configured is what `configure` did.
type configured struct {
	File    string   `json:"file"`
	Changed bool     `json:"changed"`
	Backup  string   `json:"backup,omitempty"`
	Pruned  []string `json:"pruned,omitempty"`
	Diff    string   `json:"diff,omitempty"`
}

func (a *app) configureCommand() *cobra.Command {
	var o configureOptions
	cmd := &cobra.Command{
		Use: "configure CLIENT", Short: "Add Patchbay to a coding client", Args: cobra.ExactArgs(1), ValidArgs: clients.Names(),
		Long: "Add Patchbay to the configuration of " + strings.Join(clients.Names(), ", ") + ".\n" +
			"The file is backed up, and everything else in it stays as it is.",
		RunE: func(cmd *cobra.Command, args []string) error { return a.configure(cmd.Context(), args[0], o) },
	}
	cmd.Flags().BoolVar(&o.project, "project", false, "change the current project's file, not your own")
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "only show the change")
	cmd.Flags().BoolVar(&o.remove, "remove", false, "take Patchbay out again")
	cmd.Flags().BoolVar(&o.prune, "prune", false, "also take out the servers that Patchbay has, without asking")
	cmd.MarkFlagsMutuallyExclusive("remove", "prune")
	return cmd
}

func (a *app) configure(ctx context.Context, name string, o configureOptions) error {
	client, err := clients.Lookup(name)
	if err != nil {
		return usageError{err}
	}
	machine, err := clients.ThisMachine()
	if err != nil {
		return err
	}
	file, err := machine.Target(client, o.project)
	if err != nil {
		return usageError{err}
	}
	draft, err := file.Edit()
	if err != nil {
		return err
	}
	done := configured{File: file.Path}
	if o.remove {
		err = draft.RemovePatchbay()
	} else if err = draft.Add(launch(o.project), isInstalled); err == nil {
		done.Pruned, err = a.prune(ctx, draft, o)
	}
	if done.Changed = draft.Changed(); err == nil && done.Changed {
		if o.dryRun {
			done.Diff = draft.Diff()
		} else {
			done.Backup, err = draft.Save()
		}
	}
	if err != nil {
		return err
	}
	return a.show(done, func() { a.printConfigured(name, done, o) })
}

func (a *app) printConfigured(client string, done configured, o configureOptions) {
	file := shortPath(done.File)
	switch {
	case !done.Changed && o.remove:
		a.printf("%s does not have Patchbay.\n", file)
	case !done.Changed:
		a.printf("%s already has Patchbay.\n", file)
	case o.dryRun:
		a.printDiff(done.Diff)
	case o.remove:
		a.printf("Took Patchbay out of %s.\n", file)
	default:
		a.printf("%s has Patchbay. Restart %s to use it.\n", file, client)
		if done.Pruned != nil {
			a.printf("Took out: %s\n", strings.Join(done.Pruned, ", "))
		}
	}
	if done.Backup != "" {
		a.printf("The file as it was: %s\n", shortPath(done.Backup))
	}
}

// launch says how a client starts this program. An editor's PATH often lacks
// it, so a user's file gets its whole path; a project's file is shared with
// other machines, and gets only its name if that is enough here.
func launch(project bool) clients.Launch {
	l := clients.Launch{Command: config.Self, Args: []string{"mcp"}}
	self, _ := os.Executable()
	onPath, _ := exec.LookPath(config.Self)
	if sameFile(self, onPath) {
		self = onPath // A package manager's link outlasts an upgrade.
	}
	if self != "" && (!project || self != onPath) {
		l.Command = self
	}
	if home := os.Getenv("PATCHBAY_HOME"); home != "" && !project {
		home, _ = filepath.Abs(home)
		l.Env = map[string]string{"PATCHBAY_HOME": home}
	}
	return l
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func isInstalled(command string) bool {
	_, err := exec.LookPath(command)
	return err == nil
}

// prune offers to take out the servers that Patchbay serves too, and returns
// the names of those that it took.
func (a *app) prune(ctx context.Context, draft *clients.Draft, o configureOptions) (names []string, err error) {
	c, err := a.connect(ctx, o.prune)
	var rows []importRow
	if err == nil {
		rows, err = c.importEntries(ctx, draft.Entries, false, true)
	}
	if err != nil && o.prune {
		return nil, err
	}
	var twice []clients.Entry
	for _, row := range rows {
		if row.Outcome == "present" && !row.Quarantined && !row.Disabled {
			twice, names = append(twice, row.entry), append(names, row.entry.Name)
		}
	}
	if twice == nil {
		return nil, nil
	}
	if !o.prune {
		a.notef("Patchbay has these servers too, so their tools will appear twice: %s", strings.Join(names, ", "))
		if o.dryRun || !a.interactive() {
			a.notef("To take them out of the client, run this again with --prune.")
			return nil, nil
		} else if !a.confirm(ctx, "Take them out of the client?") {
			return nil, ctx.Err()
		}
	}
	for _, e := range twice {
		err = errors.Join(err, draft.Remove(e))
	}
	return names, err
}
