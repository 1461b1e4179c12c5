//go:build e2e && linux && amd64

package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

// TestStockKernel boots Debian's own kernel, which is far older than a build
// machine's may be. An ordinary user runs the sandbox's contract and a real daemon
// there, first with user namespaces and then without.
func TestStockKernel(t *testing.T) {
	t.Parallel()
	qemu, kernel := need(t, "qemu-system-x86_64"), need(t, "../.tools/kernel/vmlinuz")
	need(t, "cpio")
	root, initramfs := t.TempDir(), filepath.Join(t.TempDir(), "initramfs")
	run := func(argv ...string) string {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", argv[0], err, output)
		}
		return strings.ReplaceAll(string(output), "\r", "")
	}
	for name, source := range map[string]string{
		"init":               "testdata/kernel-init.sh",
		"etc/kernel-user.sh": "testdata/kernel-user.sh",
		"bin/busybox":        need(t, "busybox"),
		"bin/git":            need(t, "git"),
		"bin/patchbay":       patchbay(t),
	} {
		run("install", "-D", source, filepath.Join(root, name))
	}
	for _, library := range regexp.MustCompile(`/\S+`).FindAllString(run("ldd", need(t, "git")), -1) {
		run("install", "-D", library, filepath.Join(root, library))
	}
	run("go", "test", "-c", "-o", filepath.Join(root, "bin")+"/", "../internal/sandbox", "../internal/workspace/drivers/local")
	succeed(t, os.Symlink("busybox", filepath.Join(root, "bin/sh")))
	succeed(t, os.WriteFile(filepath.Join(root, "etc/passwd"), []byte("root:x:0:0::/:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\n"), 0o644))
	succeed(t, os.WriteFile(filepath.Join(root, "etc/group"), []byte("root:x:0:\nuser:x:1000:\n"), 0o644))
	run("sh", "-c", `cd "$0" && chmod -R a+rX . && find . | cpio --quiet -o -H newc -R 0:0 >"$1"`, root, initramfs)

	console := run(qemu, "-cpu", "max", "-m", "1536", "-nographic", "-nic", "none", "-no-reboot",
		"-kernel", kernel, "-initrd", initramfs, "-append", "console=ttyS0 quiet panic=-1")
	for _, layer := range []string{"namespaces", "landlock"} {
		contains(t, console, "--- PASS: TestContract/"+layer+"/abi2 ", layer+" ended with 0\n")
	}
	if strings.Contains(console, "SKIP: TestLimits") || strings.Contains(console, "SKIP: TestConfinement") {
		t.Error("a test was skipped")
	}
	if t.Failed() || testing.Verbose() {
		t.Log(console)
	}
}
