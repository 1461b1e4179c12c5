package container

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/patchbay/patchbay/internal/workspace"
)

// An engine is the command "podman" or "docker".
type engine string

// engine returns the one that the workspace was first started with, if any.
func (d *Driver) engine(spec workspace.Spec) engine {
	text, _ := os.ReadFile(d.dir(spec).Join("engine"))
	return engine(text)
}

// chooseEngine picks an engine once, so that installing another one later does
// not lose the container.
func (d *Driver) chooseEngine(ctx context.Context, spec workspace.Spec) (engine, error) {
	if e := d.engine(spec); e != "" {
		return e, nil
	}
	candidates := []string{"podman", "docker"}
	if spec.Template.Engine != "" {
		candidates = []string{spec.Template.Engine}
	}
	var problems []string
	for _, candidate := range candidates {
		// Docker's client is often installed without an engine that answers.
		_, err := engine(candidate).run(ctx, "version")
		if err == nil {
			return engine(candidate), os.WriteFile(d.dir(spec).Join("engine"), []byte(candidate), 0o600)
		}
		problems = append(problems, err.Error())
	}
	return "", fmt.Errorf("install or start %s, or use the local driver (%s)", strings.Join(candidates, " or "), strings.Join(problems, "; "))
}

func (e engine) run(ctx context.Context, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, string(e), args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w: %s", e, args[0], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSpace(string(out)), nil
}

// has reports whether `ps` with these flags lists the workspace's container.
func (e engine) has(ctx context.Context, spec workspace.Spec, flags ...string) (bool, error) {
	out, err := e.run(ctx, append([]string{"ps", "--quiet", "--filter=label=patchbay.workspace=" + spec.ID}, flags...)...)
	return out != "", err
}

// user is the container's user whose files and socket belong to the daemon's.
// Under a rootless engine that is root.
func (e engine) user(ctx context.Context) string {
	if e == "docker" {
		if options, _ := e.run(ctx, "info", "--format={{.SecurityOptions}}"); !strings.Contains(options, "rootless") {
			return fmt.Sprintf("%d:%d", os.Geteuid(), os.Getegid())
		}
	}
	return "0:0"
}
