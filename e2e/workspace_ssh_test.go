//go:build e2e && linux

package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

func TestOpenSSHReachesAWorkspace(t *testing.T) {
	for _, program := range []string{"ssh", "scp", "sftp", "rsync", "busybox"} {
		need(t, program)
	}
	s := workspaceSite(t, "{}")
	s.run("workspaces", "create", "w")
	dir := t.TempDir()
	config := filepath.Join(dir, "config")
	succeed(t, os.WriteFile(config, []byte("User me\n"), 0o600))
	s.run("workspaces", "config-ssh", "--file", config)
	// Like an editor, these have none of Patchbay's variables.
	command := func(script string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + filepath.Dir(string(s.home))}
		return cmd
	}
	sh := func(script string) string {
		t.Helper()
		out, err := command(script).CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", script, err, out)
		}
		return string(out)
	}

	contains(t, sh("ssh -F config -G elsewhere"), "user me")
	contains(t, sh(`echo in | ssh -F config w.patchbay 'cat; echo $PATCHBAY_WORKSPACE >&2; exit 3' 2>err || echo $?; cat err`), "in\n3\nws_")
	contains(t, sh(`ssh -F config -tt w.patchbay 'tty; stty -opost; echo raw' </dev/null`), "/dev/pts/", "raw\n")
	contains(t, sh("ssh -F config missing.patchbay true || :"), `workspace "missing" not found`)
	contains(t, s.run("workspaces", "ssh", "w", "--", "-F", "/dev/null", "echo", "$((6*7))"), "42")

	sh(`mkdir -p tree/in; head -c 3000000 /dev/urandom >tree/in/big; echo small >'tree/a b'; ln -s in/big tree/link
		scp -F config -rp tree w.patchbay:; scp -F config -r w.patchbay:tree by-scp; diff -r tree by-scp
		scp -F config -O tree/in/big w.patchbay:legacy; echo 'get legacy' | sftp -F config -b - w.patchbay; cmp legacy tree/in/big
		rsync -a -e 'ssh -F config' tree/ w.patchbay:synced; rsync -a -e 'ssh -F config' w.patchbay:synced/ by-rsync
		diff -r --no-dereference tree by-rsync`)
	contains(t, s.run("workspaces", "exec", "w", "cat 'tree/a b' 'synced/a b'"), "small\nsmall")

	// An editor leaves its server in the background, and then forwards a port to it.
	address := freeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	sh(fmt.Sprintf(`ssh -F config w.patchbay 'nohup busybox httpd -f -p %s -h tree >/dev/null 2>&1 &'`, address))
	daemontest.Eventually(t, "the server listens", func() bool { return strings.Contains(s.run("workspaces", "ports", "w"), port) })
	text, _ := s.Modern("/mcp/all").Call("workspace_ports", `{"workspace": "w"}`)
	if strings.Count(text, `"port"`) != 1 || !strings.Contains(text, "httpd") {
		t.Errorf("workspace_ports gave %s", text)
	}
	// The request ends before the answer starts.
	contains(t, sh(`printf 'GET /a%%20b HTTP/1.0\r\n\r\n' | ssh -F config -W `+address+` w.patchbay`), "200 OK", "small")

	// A session that is cut off takes its command with it.
	cut := command(`exec ssh -F config w.patchbay 'echo $$ >pid; echo started; exec sleep 600'`)
	out, err := cut.StdoutPipe()
	succeed(t, err)
	succeed(t, cut.Start())
	_, err = bufio.NewReader(out).ReadString('\n')
	succeed(t, err)
	succeed(t, cut.Process.Kill())
	_, _ = io.Copy(io.Discard, out)
	_ = cut.Wait() // It was killed.
	s.run("workspaces", "exec", "w", "--timeout", "1m", `while kill -0 $(cat pid) 2>/dev/null; do sleep 0.05; done`)
}

func TestDashboardTerminalAndPorts(t *testing.T) {
	need(t, "busybox")
	repo := workspacetest.Repository(t, nil)
	succeed(t, os.WriteFile(filepath.Join(repo, "draft"), nil, 0o644))
	s := workspaceSite(t, "{}")
	s.run("workspaces", "create", "w", "--repo", repo)
	b := signedIn(t, s)
	b.visit("/workspaces/w?tab=terminal")
	b.see("main", "changes to 1 file were left behind")
	b.click("main", "Fetch")
	b.see("body", "Already up to date")

	address := freeAddress(t)
	b.until(`/[$#]/.test(document.querySelector("#terminal .xterm-rows")?.innerText)`)
	// chromedp's own key events ignore preventDefault, and so would type each letter twice.
	typeLine := func(line string) {
		b.until(`(document.querySelector("#terminal textarea").focus(), document.execCommand("insertText", false, %s))`, line)
		b.enter()
	}
	typeLine("busybox httpd -p " + address + `; printf '\e[32m<b>%s\e[0m\n' $((6*7))`)
	b.see("#terminal", "<b>42")
	b.picture("workspace-terminal")
	typeLine("exit 3")
	b.see("#terminal", "The shell exited with 3")

	_, port, _ := net.SplitHostPort(address)
	b.click("nav.tabs", "Ports")
	b.see("#ports", "busybox httpd", "patchbay workspaces forward w "+port)
	b.picture("workspace-ports")
}
