package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"golang.org/x/mod/semver"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/base/version"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/daemon"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/sandbox"
	"github.com/patchbay/patchbay/internal/surface/api"
)

// A finding is one thing that doctor checked.
type finding struct {
	Subject string `json:"subject"`
	catalog.Health
}

func newFinding(subject string, level catalog.Level, summary, action string) finding {
	return finding{Subject: subject, Health: catalog.Health{Level: level, Summary: summary, Action: action}}
}

func doctorCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Say what is wrong, why, and how to cure it",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			findings, err := a.runChecks(cmd.Context())
			if err != nil {
				return err
			}
			if err := a.show(struct {
				Findings []finding `json:"findings"`
			}{Findings: findings}, func() { printFindings(a, findings) }); err != nil {
				return err
			}
			if slices.ContainsFunc(findings, func(f finding) bool { return f.Level == catalog.Unhealthy }) {
				return exitStatus(1)
			}
			return nil
		},
	}
}

// runChecks looks at the daemon, its configuration and each server. If no
// daemon runs, it still reads the configuration file, since a mistake there may
// be why.
func (a *app) runChecks(ctx context.Context) ([]finding, error) {
	c, err := a.connect(ctx, false)
	if errors.Is(err, errNotRunning) {
		findings := []finding{newFinding("daemon", catalog.Unhealthy, "Not running", "Run: patchbay serve")}
		home, _ := daemon.DefaultHome() // connect has found it.
		findings = append(findings, fileFindings(cmp.Or(home.Record().Config, home.Path("config.json")))...)
		return append(findings, sandboxFinding(sandbox.Detect().Report())), nil
	} else if err != nil {
		return nil, err
	}
	s, err := c.status(ctx)
	if err != nil {
		return c.explainFailedStatus(ctx, err)
	}
	findings := []finding{newFinding("daemon", catalog.Healthy, fmt.Sprintf("Version %s at %s", s.Version, c.URL), "")}
	// Builds from a checkout share a version, so their files' times decide.
	order := semver.Compare("v"+s.Version, "v"+version.String())
	if order < 0 || order == 0 && !c.remote && s.BuiltAt.Before(daemon.BuiltAt()) && !s.BuiltAt.IsZero() {
		findings[0] = newFinding("daemon", catalog.Degraded,
			fmt.Sprintf("The daemon (%s) is older than this command (%s)", s.Version, version.String()), "Run: patchbay stop; then start it again")
	}
	if s.StorageError != "" {
		findings = append(findings, newFinding("storage", catalog.Unhealthy, s.StorageError, ""))
	}
	if s.ConfigError != "" {
		findings = append(findings,
			newFinding("configuration", catalog.Unhealthy, s.ConfigError, "Correct the file; until then the last good version is in force"))
	}
	for _, warning := range s.Warnings {
		findings = append(findings, newFinding("configuration", catalog.Degraded, warning, ""))
	}
	var report api.SandboxReport
	if err := c.get(ctx, "/sandbox", &report); err == nil { // An older daemon lacks the route.
		findings = append(findings, sandboxFinding(sandbox.Report(report)))
	}
	for _, server := range s.Servers {
		if server.Health.Level == catalog.Healthy && server.State != catalog.Disabled {
			server.Health.Summary += ", " + english.Plural(server.ToolCount, "tool", "")
		}
		findings = append(findings, finding{Subject: server.Name, Health: server.Health})
	}
	findings = append(findings, c.harnessFindings(ctx)...)
	return append(findings, c.scanFindings(ctx)...), nil
}

// explainFailedStatus turns into a finding the failures that are the daemon's own trouble.
func (c *client) explainFailedStatus(ctx context.Context, failure error) ([]finding, error) {
	if frozen, ok := errors.AsType[*frozenError](failure); ok {
		return []finding{newFinding("daemon", catalog.Unhealthy, "Not answering at "+c.URL+"; it may be frozen", frozen.action())}, nil
	}
	// A daemon whose database is damaged cannot check the token.
	if text, _ := probe(ctx, c.Client, c.URL, "/readyz"); text == daemon.StorageFailed {
		return []finding{newFinding("storage", catalog.Unhealthy, text, "End the daemon, move patchbay.db away, start again and restore a backup")}, nil
	}
	return nil, failure
}

// fileFindings reads a configuration file as a daemon would.
func fileFindings(path string) (findings []finding) {
	var policy *access.Policy
	cfg, err := config.Load(path)
	if err == nil {
		policy, err = access.NewPolicy(cfg)
	}
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return []finding{newFinding("configuration", catalog.Unhealthy, err.Error(), "Correct the file")}
	}
	for _, warning := range slices.Concat(cfg.Warnings, policy.Warnings()) {
		findings = append(findings, newFinding("configuration", catalog.Degraded, warning, ""))
	}
	return findings
}

// sandboxFinding names the layer, with a line for each thing that it leaves open.
func sandboxFinding(r sandbox.Report) finding {
	lines := []string{"The layer is " + string(r.Layer)}
	level, action := catalog.Healthy, ""
	if r.Unconfined != "" {
		lines[0] = "Unconfined: " + r.Unconfined
		level, action = catalog.Degraded, "To run local workspaces all the same: patchbay workspaces allow-unconfined"
	}
	if r.Fallback != "" {
		lines = append(lines, "Tried "+r.Fallback)
	}
	for _, open := range r.Open {
		lines = append(lines, "In it, "+open)
	}
	return newFinding("sandbox", level, strings.Join(lines, "\n"), action)
}

func printFindings(a *app, findings []finding) {
	marks := map[catalog.Level]string{catalog.Healthy: "✓", catalog.Degraded: "!", catalog.Unhealthy: "✗"}
	for _, f := range findings {
		fmt.Fprint(a.stdout, a.paint(levelColors[f.Level], marks[f.Level]))
		a.printf(" %s: %s\n", f.Subject, strings.ReplaceAll(f.Summary, "\n", "\n    "))
		if f.Action != "" && f.Level != catalog.Healthy {
			a.printf("  → %s\n", f.Action)
		}
	}
}
