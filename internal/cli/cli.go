// Package cli is the patchbay command. Apart from those that run the daemon,
// its commands are clients of the REST API.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/base/version"
)

// An app is what every command shares: its streams, and whether to print JSON.
// Each command is built by a function in the file of its name.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	json           bool
}

// Main runs the command that os.Args names, and returns its exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	return Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
}

// Run runs a command. It returns 1 for a failure and 2 for wrong usage.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := (&app{stdin: stdin, stdout: stdout, stderr: stderr}).root()
	root.SetArgs(append([]string{}, args...))
	ran := false
	markRuns(root, &ran)
	cmd, err := root.ExecuteContextC(ctx)
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	} else if err == nil {
		return 0
	}
	fmt.Fprintln(stderr, "patchbay:", printable(err.Error()))
	if ran && !errors.As(err, new(usageError)) {
		return 1
	}
	fmt.Fprintf(stderr, "Run \"%s --help\" for usage.\n", cmd.CommandPath())
	return 2
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use: "patchbay", Short: "One MCP endpoint for all of your coding agents' servers",
		Version: version.String(), SilenceErrors: true, SilenceUsage: true,
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON, for scripts")
	section(root, "Run it:",
		serveCommand(a), mcpCommand(a), statusCommand(a), doctorCommand(a), openCommand(a), trayCommand(a), stopCommand(a))
	section(root, "Servers and tools:",
		importCommand(a), configureCommand(a), serversCommand(a), toolsCommand(a), credentialsCommand(a), approvalsCommand(a), activityCommand(a))
	section(root, "Work for agents:",
		workspacesCommand(a), templatesCommand(a), contextCommand(a), chatsCommand(a), modelsCommand(a), agentCommand(a))
	section(root, "People and teams:",
		usersCommand(a), orgsCommand(a), accessCommand(a), usageCommand(a), budgetsCommand(a), tokensCommand(a),
		linkCommand(a), unlinkCommand(a), loginCommand(a), logoutCommand(a), backupCommand(a), restoreCommand(a))
	root.AddCommand(versionCommand(a))
	return root
}

// section adds commands that the help lists under a title.
func section(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
	}
	root.AddCommand(commands...)
}

// markRuns sets ran once a command's own code starts. Any error before that is
// one of usage.
func markRuns(cmd *cobra.Command, ran *bool) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*ran = true
			return run(cmd, args)
		}
	}
	for _, sub := range cmd.Commands() {
		markRuns(sub, ran)
	}
}

// An exitStatus ends a command that has already said why.
type exitStatus int

func (e exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// A usageError is wrong usage that only the command itself can detect.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{error: fmt.Errorf(format, args...)} }

// group returns a command that only holds others.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(commands...)
	return cmd
}

// command returns a command that talks to the running daemon.
func (a *app) command(use, short string, args cobra.PositionalArgs, run func(context.Context, *client, []string) error) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: args, RunE: func(cmd *cobra.Command, args []string) error {
		c, err := a.connect(cmd.Context(), false)
		if err != nil {
			return err
		}
		return run(cmd.Context(), c, args)
	}}
}

func versionCommand(a *app) *cobra.Command {
	return &cobra.Command{Use: "version", Short: "Print the version", Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error {
		return a.show(struct {
			Version string `json:"version"`
		}{Version: version.String()}, func() { a.printf("patchbay %s\n", version.String()) })
	}}
}
