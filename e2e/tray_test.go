//go:build e2e && linux

package e2e

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/godbus/dbus/v5"

	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

// A menuItem is a node of the layout that com.canonical.dbusmenu gives.
type menuItem struct {
	ID         int32
	Properties map[string]dbus.Variant
	Children   []dbus.Variant
}

// find returns the id of the visible item at the end of a path of labels, or 0.
func (m menuItem) find(labels ...string) int32 {
	if len(labels) == 0 {
		return m.ID
	}
	for _, v := range m.Children {
		var child menuItem
		if v.Store(&child) == nil && child.Properties["label"].Value() == labels[0] && child.Properties["visible"].Value() != false {
			return child.find(labels[1:]...)
		}
	}
	return 0
}

// privateBus runs a session bus until the test ends, and returns its address.
func privateBus(t *testing.T) string {
	bus := exec.Command(need(t, "dbus-daemon"), "--session", "--nofork", "--print-address", "--address=unix:dir="+t.TempDir())
	output, err := bus.StdoutPipe()
	succeed(t, err)
	succeed(t, bus.Start())
	t.Cleanup(func() { _ = bus.Process.Kill(); _ = bus.Wait() })
	address, err := bufio.NewReader(output).ReadString('\n')
	succeed(t, err)
	return strings.TrimSpace(address)
}

func TestTray(t *testing.T) {
	address, dir := privateBus(t), t.TempDir()
	starts, opened := filepath.Join(dir, "starts"), filepath.Join(dir, "opened")
	succeed(t, os.WriteFile(filepath.Join(dir, "xdg-open"), []byte("#!/bin/sh\necho \"$1\" > "+opened), 0o700))
	configuration := daemontest.Servers("easel", fake.Script{Tools: fake.Tools("a", "b"), StartsFile: starts}.Entry())
	s := newSite(t, configuration).serve()

	tray := s.command("tray")
	tray.Env = append(tray.Environ(), "DBUS_SESSION_BUS_ADDRESS=unix:path="+filepath.Join(dir, "absent"))
	said, _ := tray.CombinedOutput()
	contains(t, string(said), "needs a desktop session")

	tray = s.command("tray")
	tray.Env = append(tray.Environ(), "DBUS_SESSION_BUS_ADDRESS="+address, "DISPLAY=:none", "PATH="+dir)
	succeed(t, tray.Start())
	t.Cleanup(func() { _ = tray.Process.Kill(); _ = tray.Wait() })
	bus, err := dbus.Connect(address)
	succeed(t, err)
	defer bus.Close()
	menu := bus.Object(fmt.Sprintf("org.kde.StatusNotifierItem-%d-1", tray.Process.Pid), "/StatusNotifierItem/menu")
	see := func(labels ...string) (id int32) {
		t.Helper()
		daemontest.Eventually(t, fmt.Sprintf("the menu has %q", labels), func() bool {
			var revision uint32
			var root menuItem
			_ = menu.Call("com.canonical.dbusmenu.GetLayout", 0, int32(0), int32(-1), []string{}).Store(&revision, &root) // It may not be there yet.
			id = root.find(labels...)
			return id != 0
		})
		return id
	}
	// click repeats itself, since systray drops a click that comes while the last is handled.
	click := func(worked func() bool, labels ...string) {
		t.Helper()
		id := see(labels...)
		daemontest.Eventually(t, fmt.Sprintf("%q has its effect", labels), func() bool {
			if worked() {
				return true
			}
			menu.Call("com.canonical.dbusmenu.Event", 0, id, "clicked", dbus.MakeVariant(""), uint32(0))
			return false
		})
	}
	read := func(path string) string { text, _ := os.ReadFile(path); return string(text) }

	see("All servers are healthy")
	see("0 pending reviews")
	s.run("servers", "disable", "easel")
	click(func() bool { return s.Server("easel").State != catalog.Disabled }, "easel: 0 tools (disabled)", "Enable")
	see("easel: 2 tools")
	before := read(starts)
	click(func() bool { return read(starts) != before || s.Server("easel").State != catalog.Ready }, "easel: 2 tools", "Restart")
	s.run("servers", "quarantine", "easel")
	see("1 server needs attention")
	click(func() bool { return strings.HasSuffix(read(opened), "&next=%2Freview\n") }, "1 pending review")

	s.configure(strings.Replace(configuration, "{", `{"templates": {"app": {}},`, 1))
	see("2 pending reviews")
	s.run("templates", "approve", "app")
	see("1 pending review")

	s.signal(syscall.SIGTERM)
	see("Patchbay is not running")
	s.serve()
	see("easel: 0 tools (quarantined)")
	succeed(t, tray.Process.Signal(os.Interrupt))
	succeed(t, tray.Wait())
}
