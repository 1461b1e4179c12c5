package cli

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/access/review"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/config/clients"
	"github.com/patchbay/patchbay/internal/daemon"
)

type configureOptions struct{ project, dryRun, remove, prune bool }

// configured is what `configure` did.
type configured struct {
	File    string `json:"file"`
	Changed bool   `json:"changed"`
	Backup  string `json:"backup,omitempty"`
	// Args are those with which the client starts Patchbay.
	Args []string `json:"args,omitempty"`
	// RuleFiles are the client's other files that gained or lost rules for Patchbay's names.
	RuleFiles []string     `json:"rule_files,omitempty"`
	Pruned    []string     `json:"pruned,omitempty"`
	Kept      []keptServer `json:"kept,omitempty"`
	Restored  []string     `json:"restored,omitempty"`
	Warnings  []string     `json:"warnings,omitempty"`
	Diff      string       `json:"diff,omitempty"`
}

// A keptServer is one that was not pruned.
type keptServer struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

func configureCommand(a *app) *cobra.Command {
	var o configureOptions
	cmd := &cobra.Command{
		Use: "configure CLIENT", Short: "Add Patchbay to a coding client", Args: cobra.ExactArgs(1), ValidArgs: clients.Names(),
		Long: "Add Patchbay to the configuration of " + strings.Join(clients.Names(), ", ") + ".\n" +
			"The file is backed up, and everything else in it stays as it is. The client's permission rules are repeated\n" +
			"for the names that its tools have through Patchbay.",
		RunE: func(cmd *cobra.Command, args []string) error { return a.configure(cmd.Context(), args[0], o) },
	}
	cmd.Flags().BoolVar(&o.project, "project", false, "change the current project's file, not your own")
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "only show the change")
	cmd.Flags().BoolVar(&o.remove, "remove", false, "take Patchbay out again, and put back the servers that were pruned")
	cmd.Flags().BoolVar(&o.prune, "prune", false, "also take out the servers that work through Patchbay, without asking")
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
	home, err := daemon.DefaultHome()
	if err != nil {
		return err
	}
	setup, err := file.Setup(home.Path("configured"))
	if err != nil {
		return err
	}

	done := configured{File: file.Path}
	if o.remove {
		var undone clients.Undone
		undone, err = setup.Undo()
		done.Restored, done.Warnings = undone.Restored, undone.Lost
	} else {
		err = a.moveIn(ctx, client, setup, o, &done)
	}
	if err != nil {
		return err
	}
	done.Args = setup.Args()
	changed := setup.Changed()
	done.Changed = len(changed) > 0
	done.RuleFiles = slices.DeleteFunc(changed, func(path string) bool { return path == file.Path })
	if o.dryRun {
		done.Diff = setup.Diff()
	} else {
		done.Backup, err = setup.Save()
	}
	if err != nil {
		return err
	}
	return a.show(done, func() { printConfigured(a, name, done, o) })
}

func printConfigured(a *app, client string, done configured, o configureOptions) {
	file := shortPath(done.File)
	list := func(label string, items []string) {
		if len(items) > 0 && !o.dryRun {
			a.printf("%s: %s\n", label, review.Visible(strings.Join(items, ", ")))
		}
	}
	switch {
	case !done.Changed && o.remove:
		a.printf("%s does not have Patchbay.\n", file)
	case !done.Changed:
		a.printf("%s already has Patchbay.\n", file)
	case o.dryRun:
		printDiff(a, done.Diff)
	case o.remove:
		a.printf("Took Patchbay out of %s.\n", file)
	default:
		a.printf("%s has Patchbay. Restart %s to use it.\n", file, client)
		list("It runs", []string{"patchbay " + strings.Join(done.Args, " ")})
	}
	list("Took out", done.Pruned)
	list("Put back", done.Restored)
	for _, path := range done.RuleFiles {
		list("Changed the rules in", []string{shortPath(path)})
	}
	for _, kept := range done.Kept {
		a.printf("Kept %s: %s\n", review.Visible(kept.Name), review.Visible(kept.Reason))
	}
	for _, warning := range done.Warnings {
		a.printf("Warning: %s\n", review.Visible(warning))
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
	home := os.Getenv("PATCHBAY_HOME")
	if home != "" && !project {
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
