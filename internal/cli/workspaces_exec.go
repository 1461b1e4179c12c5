package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket/wsjson"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/workspace"
)

func execCommand(a *app) *cobra.Command {
	var background bool
	var timeout time.Duration
	cmd := a.command("exec WORKSPACE -- COMMAND...", "Run a command in a workspace, and exit with its code", cobra.MinimumNArgs(2),
		func(ctx context.Context, c *client, args []string) error {
			line := shellLine(args[1:])
			if !background && !a.json {
				if timeout > 0 {
					var cancel context.CancelFunc
					ctx, cancel = context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the command was ended after %s", timeout))
					defer cancel()
				}
				return a.attach(ctx, c, args[0], api.AttachInput{Command: line}, nil)
			}
			var r workspace.Result
			request := workspace.Command{Command: line, Background: background, TimeoutMS: timeout.Milliseconds()}
			if err := c.post(ctx, path("/workspaces/%s/exec", args[0]), request, &r); err != nil {
				return err
			}
			if err := a.show(r, func() { a.printf("%s\n", r.ProcessID) }); err != nil || background {
				return err
			}
			return exitStatus(*r.ExitCode)
		})
	cmd.Long = cmd.Short + ".\nOne argument is a line for the shell, and several are a program with its arguments."
	cmd.Flags().BoolVar(&background, "background", false, "leave it running, and print its process id")
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "end it after this `DURATION`")
	return cmd
}

func shellLine(words []string) string {
	if len(words) == 1 {
		return words[0]
	}
	return shellWords(words)
}

// shellWords writes words so that a POSIX shell reads them as they are.
func shellWords(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if word == "" || strings.Trim(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./:-") != "" {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

func (a *app) shellCommand() *cobra.Command {
	return a.command("shell WORKSPACE [-- COMMAND...]", "Open a shell, or run a command on a terminal, in a workspace", cobra.MinimumNArgs(1),
		func(ctx context.Context, c *client, args []string) error {
			first := api.AttachInput{Command: shellLine(args[1:])}
			stdin, ok := a.stdin.(*os.File)
			if !ok || !term.IsTerminal(int(stdin.Fd())) {
				return a.attach(ctx, c, args[0], first, nil)
			}
			state, err := term.MakeRaw(int(stdin.Fd()))
			if err != nil {
				return err
			}
			defer term.Restore(int(stdin.Fd()), state) //nolint:errcheck // The terminal is gone.
			size := func() (rows, columns uint32) {
				width, height, _ := term.GetSize(int(os.Stdout.Fd()))
				return uint32(cmp.Or(max(height, 0), 24)), uint32(cmp.Or(max(width, 0), 80))
			}
			first.Term = os.Getenv("TERM")
			first.Rows, first.Columns = size()
			return a.attach(ctx, c, args[0], first, size)
		})
}

// attach connects this process's standard files to a command in a workspace.
// size, if there is a terminal, measures it.
func (a *app) attach(ctx context.Context, c *client, name string, first api.AttachInput, size func() (rows, columns uint32)) error {
	conn, err := c.dialSocket(ctx, path("/workspaces/%s/attach", name))
	if err != nil {
		return err
	}
	defer conn.CloseNow() //nolint:errcheck // The outcome is known by then.
	conn.SetReadLimit(api.MaxAttachMessage)
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	// A write fails only if the connection has, which the read below reports.
	send := func(in api.AttachInput) bool { return wsjson.Write(ctx, conn, in) == nil }
	send(first)
	go forwardInput(a.stdin, send) // A read of standard input cannot be cancelled, so this ends with the process.
	if size != nil {
		wg.Go(func() {
			// Polling works on every system, and SIGWINCH does not.
			for rows, columns := first.Rows, first.Columns; wake.Sleep(ctx, 200*time.Millisecond); {
				if r, c := size(); r != rows || c != columns {
					rows, columns = r, c
					send(api.AttachInput{Rows: rows, Columns: columns})
				}
			}
		})
	}
	for {
		var out api.AttachOutput
		switch err := wsjson.Read(ctx, conn, &out); {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			return fmt.Errorf("lost the connection to the daemon, which ends the command: %w", err)
		case out.Error != "":
			return errors.New(out.Error)
		case out.ExitCode != nil:
			return exitStatus(*out.ExitCode)
		}
		if _, err := a.stdout.Write(out.Stdout); err != nil {
			return err
		}
		_, _ = a.stderr.Write(out.Stderr) // There is nowhere left to report to.
	}
}

func forwardInput(stdin io.Reader, send func(api.AttachInput) bool) {
	buf := make([]byte, 32<<10)
	for {
		n, err := stdin.Read(buf)
		if !send(api.AttachInput{Stdin: buf[:n], EOF: err != nil}) || err != nil {
			return
		}
	}
}
