package local

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/sandbox"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/agent"
	"github.com/patchbay/patchbay/internal/workspace/drivers/hostdir"
)

// inherited are the daemon's variables that a workspace gets, besides LC_* and those of toolchains.
var inherited = []string{
	"LANG", "LANGUAGE", "TZ", "USER", "LOGNAME", "SYSTEMROOT", "COMSPEC", "PATHEXT",
	"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY",
}

// harnessPorts is how many coding agents can run at once in a sandbox that cannot listen by itself.
const harnessPorts = 4

// refusalsFile is where the egress proxy notes what it refused, in the workspace's directory.
const refusalsFile = "refusals.log"

// Unconfined implements workspace.Driver.
func (d *Driver) Unconfined() string { return sandbox.Detect().Unconfined }

// Sandbox implements workspace.Sandboxer.
func (d *Driver) Sandbox(t config.Template) store.Sandbox {
	system := sandbox.Detect()
	report := store.Sandbox{Layer: string(system.Layer), Open: slices.Clone(system.Open)}
	if t.Egress == nil {
		report.Open = append(report.Open, "the whole network can be reached")
	}
	if unapplied := system.Unapplied(limitsOf(t)); unapplied != "" {
		report.Open = append(report.Open, unapplied)
	}
	return report
}

// TakeRefusals implements workspace.Sandboxer.
func (d *Driver) TakeRefusals(spec workspace.Spec) string {
	path := d.dir(spec).Join(refusalsFile)
	text, _ := os.ReadFile(path) // There is none until the workspace has started.
	if len(text) > 0 {
		_ = os.Truncate(path, 0) // At worst the lines are logged twice.
	}
	return string(text)
}

func limitsOf(t config.Template) sandbox.Limits {
	return sandbox.Limits{MemoryBytes: int64(t.Memory), CPUs: t.CPUs, Processes: t.Processes}
}

// sandboxSpec describes the sandbox of a workspace.
func (d *Driver) sandboxSpec(spec workspace.Spec) sandbox.Spec {
	dir, t := d.dir(spec), spec.Template
	box := sandbox.Spec{
		Hidden:    append([]string{d.Root}, d.Private...),
		Own:       dir.Writable(),
		OwnParent: string(dir),
		// The directory is named because each daemon makes a new socket in it.
		Sockets:   []string{filepath.Dir(d.Gateway)},
		Home:      dir.Home(),
		Temp:      dir.Temp(),
		Terminals: true,
		Limits:    limitsOf(t),
	}
	if caches := hostdir.Caches(d.Root, spec.CacheID); caches != "" {
		box.Own = append(box.Own, caches)
	}
	for _, path := range t.Read {
		box.Read = append(box.Read, textfile.ExpandHome(path))
	}
	if t.Egress != nil {
		box.Egress = &sandbox.Egress{Allow: t.Egress, Setting: `"egress" in the workspace's template`, LogFile: dir.Join(refusalsFile)}
		box.Egress.Listeners = harnessPorts
	}
	return box
}

// environment returns the whole environment of a workspace's agent.
func (d *Driver) environment(spec workspace.Spec, box sandbox.Spec) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return !slices.Contains(inherited, name) && !strings.HasPrefix(name, "LC_")
	})
	return append(append(env, box.Environment()...),
		"PATH="+os.Getenv("PATH")+string(os.PathListSeparator)+filepath.Dir(d.Executable),
		// A home kept under git must not pass for the workspace's repository.
		"GIT_CEILING_DIRECTORIES="+string(d.dir(spec)),
		"PATCHBAY_URL=unix://"+d.Gateway,
		workspace.IDVariable+"="+spec.ID,
		agent.CachesVariable+"="+hostdir.Caches(d.Root, spec.CacheID),
	)
}
