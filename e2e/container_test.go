//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/drivers/container"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

// rootfsScript makes a root file system at $1 from this machine's BusyBox and
// git, so that the tests pull no image.
const rootfsScript = `
cd "$1"; mkdir -p bin etc tmp; chmod 1777 tmp
echo 'root:x:0:0:root:/root:/bin/sh' >etc/passwd
for program in busybox git; do
	path=$(command -v $program); cp "$path" bin/
	for library in $(ldd "$path" 2>/dev/null | grep -o '/[^ ]*'); do cp --parents -L "$library" .; done
done
for applet in $(busybox --list); do [ -e "bin/$applet" ] || ln -s busybox "bin/$applet"; done
tar -c . | podman import --quiet --change ENV=PATH=/usr/local/bin:/bin - "$2"`

// These settings suit machines that are themselves containers or small VMs.
const containersConf = `
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[engine]
cgroup_manager = "cgroupfs"
runtime = "runc"
pull_policy = "never"
events_logger = "file"
`

// podmanImage points the test's environment at a Podman store of its own, and
// returns the name of an image in it that has a shell and git.
func podmanImage(t *testing.T) (image string) {
	t.Helper()
	for _, program := range []string{"podman", "runc", "busybox"} {
		need(t, program)
	}
	dir, err := os.MkdirTemp("", "podman") // Podman refuses a long runroot
	succeed(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	for variable, content := range map[string]string{
		"CONTAINERS_CONF":         containersConf,
		"CONTAINERS_STORAGE_CONF": fmt.Sprintf("[storage]\ndriver = \"vfs\"\ngraphroot = %q\nrunroot = %q\n", dir+"/graph", dir+"/run"),
	} {
		succeed(t, os.WriteFile(filepath.Join(dir, variable), []byte(content), 0o600))
		t.Setenv(variable, filepath.Join(dir, variable))
	}
	image = "localhost/patchbay-test:1"
	if out, err := exec.Command("sh", "-ec", rootfsScript, "sh", t.TempDir(), image).CombinedOutput(); err != nil {
		t.Fatalf("make an image: %v\n%s", err, out)
	}
	return image
}

func TestContainerDriver(t *testing.T) {
	template := config.Template{Image: podmanImage(t), Engine: "podman", Network: "none"}
	home := filepath.Join(t.TempDir(), "a home, with: marks")
	d := &container.Driver{
		Root: filepath.Join(home, "workspaces"), Gateway: filepath.Join(home, "run", "gateway.sock"),
		Executable: patchbay(t),
	}

	t.Run("contract", func(t *testing.T) {
		workspacetest.Contract(t, func() workspace.Driver { return new(*d) }, template)
	})
	t.Run("settings", func(t *testing.T) {
		limited := template
		limited.CPUs, limited.Memory = 0.5, 256<<20
		box := workspacetest.Start(t, d, limited)
		const either = "cd /sys/fs/cgroup; cat %s 2>/dev/null || cat %s" // cgroup v2, or v1
		box.Want(t, fmt.Sprintf(either, "memory.max", "memory/memory.limit_in_bytes"), "268435456")
		box.Want(t, fmt.Sprintf("("+either+") | cut -d' ' -f1", "cpu.max", "cpu/cpu.cfs_quota_us"), "50000")
		box.Want(t, "tail -n +2 /proc/net/route", "")
		if out, ok := box.Sh(t, `ls "$1" || echo >>/usr/local/bin/patchbay || touch /run/patchbay/gateway/x`, home); ok {
			t.Errorf("the container reaches the host: %s", out)
		}
	})
	t.Run("says why it cannot start", func(t *testing.T) {
		for want, change := range map[string]func(*container.Driver, *config.Template){
			"localhost/missing": func(_ *container.Driver, t *config.Template) { t.Image = "localhost/missing" },
			"CGO_ENABLED=0":     func(d *container.Driver, _ *config.Template) { d.Executable = "/bin/false" },
		} {
			d, spec := *d, workspace.Spec{ID: "ws_broken", Template: template}
			change(&d, &spec.Template)
			if err := d.Start(t.Context(), spec); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("Start: %v, want %q", err, want)
			}
			if err := d.Delete(t.Context(), spec); err != nil {
				t.Error(err)
			}
		}
	})
}

func TestContainerWorkspace(t *testing.T) {
	patchbay(t)
	repo := workspacetest.Repository(t, map[string]string{"a": "1\n"})
	s := workspaceSite(t, fmt.Sprintf(`{"templates": {"boxed": {"driver": "container", "engine": "podman", "image": %q,
		"network": "none", "repo": %q, "setup": "echo kept >/etc/installed"}}}`, podmanImage(t), repo))
	t.Cleanup(func() { _ = s.command("workspaces", "delete", "box", "--force").Run() }) // if the test fails before it does
	contains(t, s.run("workspaces", "create", "box", "-t", "boxed"), "running", "container")
	s.run("workspaces", "exec", "box", "echo 2 >>a")
	s.run("workspaces", "stop", "box")
	s.run("workspaces", "start", "box")

	s.signal(syscall.SIGKILL)
	s.serve()
	contains(t, s.run("workspaces", "exec", "box", "cat /etc/installed"), "kept")
	contains(t, s.run("workspaces", "diff", "box"), "+2")
	inside := connectMCP(t, s.command("workspaces", "exec", "box", "patchbay mcp"))
	inside.call("report_task", `{"summary": "No network needed", "state": "complete"}`)
	contains(t, s.run("workspaces", "list"), "complete: No network needed")
	s.run("workspaces", "push", "box", "-m", "Add 2")
	contains(t, workspacetest.Git(t, repo, "log", "--all", "--format=%s"), "Add 2")
	s.run("workspaces", "delete", "box")
}
