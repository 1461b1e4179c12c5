//go:build e2e && linux && amd64

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
)

// TestInstalling installs the committed tree in both ways that the docs give,
// and does the main job with each program, away from any checkout.
func TestInstalling(t *testing.T) {
	t.Parallel()
	clone, root := filepath.Join(t.TempDir(), "patchbay"), t.TempDir()
	run := func(dir string, argv ...string) string {
		t.Helper()
		cmd := exec.Command(need(t, argv[0]), argv[1:]...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0", "GOFLAGS=-buildvcs=true", "GOBIN="+root, "DIST_TESTED_ONLY=1")
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", argv, err, output)
		}
		return strings.TrimSpace(string(output))
	}
	run("..", "git", "clone", "--quiet", "file://"+run("..", "git", "rev-parse", "--show-toplevel"), clone)
	run(clone, "git", "remote", "remove", "origin")
	need(t, "goreleaser")
	makePackage := func() string {
		// With -trimpath, nothing that is already compiled could be used again.
		run(clone, "make", "dist", "DIST_GOFLAGS=")
		packages, _ := filepath.Glob(filepath.Join(clone, "dist", "*.deb"))
		if len(packages) != 1 {
			t.Fatalf("the packages are %v", packages)
		}
		return packages[0]
	}
	run(clone, "git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "--allow-empty", "--message", "No tag names this.")
	contains(t, filepath.Base(makePackage()), "+"+run(clone, "git", "rev-parse", "--short", "HEAD"))
	run(clone, "git", "tag", "--force", "v0.99.0")
	run(clone, "go", "install", "./cmd/patchbay")
	deb := makePackage()
	dpkg := func(args ...string) {
		run(root, append([]string{"dpkg", "--root", root, "--log", os.DevNull, "--force-not-root,bad-path,script-chrootless"}, args...)...)
	}
	// The profile is put to use only where AppArmor can read it, as on Ubuntu 24.04.
	profile := filepath.Join(root, "etc/apparmor.d/patchbay")
	dpkg("--install", deb)
	run(root, "test", "!", "-L", profile)
	run(root, "install", "-D", os.DevNull, "etc/apparmor.d/abi/4.0")
	dpkg("--install", deb)
	contains(t, run(root, "cat", profile), "/usr/bin/patchbay", "userns,")
	dpkg("--remove", "patchbay")
	run(root, "test", "!", "-L", profile)
	dpkg("--install", deb)
	contains(t, run(root, "dpkg", "--root", root, "--listfiles", "patchbay"), "systemd/user/patchbay.service", "completions/patchbay",
		"_patchbay", "patchbay.fish")
	if err := os.RemoveAll(clone); err != nil {
		t.Fatal(err)
	}

	for _, program := range []string{filepath.Join(root, "patchbay"), filepath.Join(root, "usr/bin/patchbay")} {
		s := newSite(t, daemontest.Servers("everything", commandEntry(peer(t, "mcp-server-everything"))))
		s.program = program
		contains(t, s.run("version"), "patchbay 0.99.0\n")
		contains(t, connect(t, s.serve().overStdio(), wire.LatestLegacy, nil).call("everything__echo", `{"message": "installed"}`), "installed")
	}
}
