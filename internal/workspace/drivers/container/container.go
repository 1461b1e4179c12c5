// Package container owns the driver that runs each workspace in a container of
// Podman or Docker, on the daemon's own Linux machine.
package container

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/base/panics"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/agent"
	"github.com/patchbay/patchbay/internal/workspace/drivers/hostdir"
)

// Where things are inside the container.
const (
	workDir    = "/workspace"
	homeDir    = "/home/workspace"
	cachesDir  = "/var/cache/patchbay"
	runDir     = "/run/patchbay/agent"
	gatewayDir = "/run/patchbay/gateway"
	executable = "/usr/local/bin/patchbay"
)

// initScript is process 1. A waiting shell reaps orphans, which the agent does
// not, and unlike --init it needs nothing more installed on the host.
const initScript = `trap 'kill $!; wait' TERM; "$@" & wait $!`

// Driver implements workspace.Driver. Its paths are absolute.
type Driver struct {
	// Root holds a directory for each workspace.
	Root string
	// Executable is the patchbay program, which is mounted into each container.
	Executable string
	// Gateway is the Unix socket on which workspaces reach the daemon.
	Gateway string
}

func (d *Driver) dir(spec workspace.Spec) hostdir.Dir {
	return hostdir.Dir(filepath.Join(d.Root, spec.ID))
}

// WorkingDirectory implements workspace.LocalKeeper.
func (d *Driver) WorkingDirectory(spec workspace.Spec) string { return d.dir(spec).Work() }

func name(spec workspace.Spec) string { return "patchbay-" + spec.ID }

// Unconfined implements workspace.Driver.
func (d *Driver) Unconfined() string { return "" }

// Start implements workspace.Driver. A container is kept while it is stopped,
// with whatever the setup script installed in it.
func (d *Driver) Start(ctx context.Context, spec workspace.Spec) error {
	if runtime.GOOS != "linux" {
		return errors.New("the container driver needs a daemon that runs on Linux: use the local driver")
	}
	dir := d.dir(spec)
	if err := errors.Join(dir.Create(), hostdir.CreateCaches(d.Root, spec.CacheID), os.MkdirAll(filepath.Dir(d.Gateway), 0o700)); err != nil {
		return err
	}
	e, err := d.chooseEngine(ctx, spec)
	if err != nil {
		return err
	}
	exists, err := e.has(ctx, spec, "--all")
	if err != nil {
		return err
	}
	args := []string{"start", name(spec)}
	if !exists {
		args = d.runArgs(ctx, e, spec)
	}
	if _, err := e.run(ctx, args...); err != nil {
		return err
	}

	ctx, exited := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer exited(nil)
	watch := func() {
		for wake.Sleep(ctx, time.Second) {
			if running, err := e.has(ctx, spec); err == nil && !running {
				logs, _ := exec.CommandContext(ctx, string(e), "logs", "--tail=20", name(spec)).CombinedOutput()
				exited(fmt.Errorf("the container ended at once (its image needs /bin/sh, and patchbay must be built with CGO_ENABLED=0): %s",
					strings.TrimSpace(string(logs))))
			}
		}
	}
	watcher.Go(func() { panics.Log("the workspace "+spec.ID, watch) })
	return dir.AwaitAgent(ctx)
}

func (d *Driver) runArgs(ctx context.Context, e engine, spec workspace.Spec) []string {
	dir, t := d.dir(spec), spec.Template
	args := []string{
		"run", "--detach", "--name=" + name(spec), "--label=patchbay.workspace=" + spec.ID,
		// SELinux labels would keep the daemon and the agent from each other's sockets.
		"--security-opt=no-new-privileges", "--security-opt=label=disable",
		mount(dir.Work(), workDir), mount(dir.Home(), homeDir), mount(dir.Run(), runDir),
		mount(filepath.Dir(d.Gateway), gatewayDir, "readonly"), mount(d.Executable, executable, "readonly"),
		"--env=HOME=" + homeDir, "--env=" + workspace.IDVariable + "=" + spec.ID,
		"--env=PATCHBAY_URL=unix://" + gatewayDir + "/" + filepath.Base(d.Gateway),
		"--user=" + e.user(ctx), "--workdir=" + workDir, "--entrypoint=/bin/sh",
	}
	if caches := hostdir.Caches(d.Root, spec.CacheID); caches != "" {
		args = append(args, mount(caches, cachesDir), "--env="+agent.CachesVariable+"="+cachesDir)
	}
	if t.CPUs > 0 {
		args = append(args, "--cpus="+strconv.FormatFloat(t.CPUs, 'f', -1, 64))
	}
	if t.Memory > 0 {
		args = append(args, "--memory="+strconv.Itoa(int(t.Memory)))
	}
	if t.Network != "" {
		args = append(args, "--network="+t.Network)
	}
	socket := runDir + "/" + filepath.Base(dir.Socket())
	return slices.Concat(args, []string{t.Image, "-c", initScript, "init", executable}, spec.AgentArgs(workDir, socket))
}

// mount returns a --mount option, which both engines read as a line of CSV.
func mount(source, target string, options ...string) string {
	var line strings.Builder
	fields := append([]string{"type=bind", "source=" + source, "target=" + target}, options...)
	_ = csv.NewWriter(&line).WriteAll([][]string{fields}) // A Builder cannot fail.
	return "--mount=" + strings.TrimSpace(line.String())
}

// Stop implements workspace.Driver.
func (d *Driver) Stop(ctx context.Context, spec workspace.Spec) error {
	return d.ifPresent(ctx, spec, "stop")
}

// Delete implements workspace.Driver.
func (d *Driver) Delete(ctx context.Context, spec workspace.Spec) error {
	if err := d.ifPresent(ctx, spec, "rm", "--force", "--volumes"); err != nil {
		return err
	}
	e, dir := d.engine(spec), d.dir(spec)
	err := dir.Remove()
	if err != nil && e == "podman" && os.Geteuid() != 0 {
		// Files of the container's other users belong to subordinate ids.
		_, err = e.run(ctx, "unshare", "rm", "-rf", string(dir))
	}
	return err
}

// ifPresent runs a command on the workspace's container, if it has one.
func (d *Driver) ifPresent(ctx context.Context, spec workspace.Spec, args ...string) error {
	e := d.engine(spec)
	if e == "" {
		return nil
	}
	exists, err := e.has(ctx, spec, "--all")
	if exists {
		_, err = e.run(ctx, append(args, name(spec))...)
	}
	return err
}

// Dial implements workspace.Driver.
func (d *Driver) Dial(ctx context.Context, spec workspace.Spec) (net.Conn, error) {
	return agent.Dial(ctx, d.dir(spec).Socket())
}
