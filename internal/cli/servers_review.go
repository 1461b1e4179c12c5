package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/access/review"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/servers"
	"github.com/patchbay/patchbay/internal/surface/api"
)

func serversDiffCommand(a *app) *cobra.Command {
	return a.command("diff NAME", "Show what waits for approval, and what looks wrong", cobra.ExactArgs(1),
		func(ctx context.Context, c *client, args []string) error {
			var r servers.Review
			if err := c.get(ctx, path("/servers/%s/diff", args[0]), &r); err != nil {
				return err
			}
			return a.showReview(r)
		})
}

func serversInspectCommand(a *app) *cobra.Command {
	return a.command("inspect NAME", "Run a quarantined server once, without credentials, and show its tools", cobra.ExactArgs(1),
		func(ctx context.Context, c *client, args []string) error {
			var r servers.Review
			if err := c.post(ctx, path("/servers/%s/inspect", args[0]), nil, &r); err != nil {
				return err
			}
			return a.showReview(r)
		})
}

func (a *app) showReview(r servers.Review) error {
	return a.show(r, func() {
		printReview(a, r)
		if r.Quarantined && len(r.Items) == 0 {
			a.printf("To run it once and see its tools: patchbay servers inspect %s\n", r.Server)
		}
		if r.Digest != "" {
			a.printf("To approve: patchbay servers approve %s\n", r.Server)
		}
	})
}

func serversApproveCommand(a *app) *cobra.Command {
	var yes, noSandbox bool
	cmd := a.command("approve NAME", "Show what waits for approval, and approve exactly that", cobra.ExactArgs(1),
		func(ctx context.Context, c *client, args []string) error {
			var r servers.Review
			if err := c.get(ctx, path("/servers/%s/diff", args[0]), &r); err != nil {
				return err
			}
			if r.Digest == "" && !noSandbox {
				return a.showReview(r)
			}
			if !a.json {
				printReview(a, r)
			}
			question := "Approve?"
			if noSandbox {
				question = "Approve, without any sandbox?"
			}
			if !yes && (a.json || !a.confirm(ctx, question)) {
				return errors.New("nothing was approved; answer yes, or pass --yes")
			}
			var s gateway.Status
			approval := api.ServerApproval{Digest: r.Digest, NoSandbox: noSandbox}
			if err := c.post(ctx, path("/servers/%s/approve", r.Server), approval, &s); err != nil {
				return err
			}
			return a.reportServer(ctx, c, s)
		})
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&noSandbox, "no-sandbox", false, "let a proposed server run with all the rights of the daemon's user")
	return cmd
}

func printReview(a *app, r servers.Review) {
	if r.Quarantined {
		a.printf("%s is quarantined. Its entry, from %s:\n\n", r.Server, r.Origin)
		a.printUntrusted(r.Entry)
		a.printf("\n")
		if r.Sandbox != "" {
			a.printf("%s\n\n", review.Visible(r.Sandbox))
		}
	}
	for _, it := range r.Items {
		state := "in use"
		if it.Held != "" {
			state = "held: " + string(it.Held)
		}
		if it.Kind == review.Instructions {
			a.printf("instructions (%s)\n", state)
		} else {
			a.printf("%s %s (%s)\n", it.Kind, it.Name, state)
		}
		for _, f := range it.Findings {
			fmt.Fprintln(a.stdout, a.paint(yellow, printable("  ! "+f.Message)))
		}
		printDiff(a, it.Diff)
		a.printf("\n")
	}
	if r.Digest == "" {
		a.printf("Nothing of %s waits for approval.\n", r.Server)
	}
}

// printUntrusted prints JSON whole, with nothing in it hidden.
func (a *app) printUntrusted(value []byte) {
	for line := range strings.SplitSeq(indented(wire.Raw(value)), "\n") {
		a.printf("  %s\n", review.Visible(line))
	}
}

func printDiff(a *app, diff string) {
	for line := range strings.Lines(diff) {
		c := map[byte]color{'-': red, '+': green, '@': dim}[line[0]]
		fmt.Fprintln(a.stdout, a.paint(c, printable(strings.TrimSuffix(line, "\n"))))
	}
}

// scanFindings returns what the scan objects to, for doctor.
func (c *client) scanFindings(ctx context.Context) (findings []finding) {
	var list api.ReviewList
	_ = c.get(ctx, "/reviews", &list) // Only an admin is told.
	for _, r := range list.Reviews {
		for _, it := range r.Items {
			for _, f := range it.Findings {
				findings = append(findings, newFinding(r.Server, catalog.Degraded,
					fmt.Sprintf("The %s %s %s", it.Kind, it.Name, f.Message), "Run: patchbay servers diff "+r.Server))
			}
		}
	}
	return findings
}

// confirm asks a question whose default answer is no.
func (a *app) confirm(ctx context.Context, question string) bool {
	fmt.Fprint(a.stderr, question, " [y/N] ")
	answers := make(chan string, 1)
	go func() { // A read of stdin cannot be interrupted, so it ends with the process.
		answer, _ := bufio.NewReader(a.stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}
