//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

// answer runs a command on a terminal, types a line at its prompt, and returns the screen.
func (s *site) answer(prompt, line string, args ...string) (screen string) {
	s.T.Helper()
	cmd := s.command(args...)
	tty, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
	succeed(s.T, err)
	defer tty.Close()
	for buffer, typed := make([]byte, 4096), false; err == nil; {
		var n int
		n, err = tty.Read(buffer)
		screen += string(buffer[:n])
		if !typed && strings.Contains(screen, prompt) {
			fmt.Fprint(tty, line+"\r")
			typed = true
		}
	}
	if err := cmd.Wait(); err != nil || !strings.Contains(screen, prompt) {
		s.T.Fatalf("patchbay %s: %v; the screen shows %q", strings.Join(args, " "), err, screen)
	}
	return screen
}

func TestSetUpAsksOnATerminal(t *testing.T) {
	t.Parallel()
	s := newSite(t, "{}").serve()
	cursor := filepath.Join(filepath.Dir(string(s.home)), ".cursor", "mcp.json")
	succeed(t, os.Mkdir(filepath.Dir(cursor), 0o700))
	succeed(t, os.WriteFile(cursor, []byte(daemontest.Servers("mine", fake.Script{}.Entry())), 0o600))

	contains(t, s.answer("Add them?", "n", "import", cursor), "Nothing was changed")
	contains(t, s.answer("Add them?", "y", "import", cursor), "Added 1 server")
	for _, reply := range []string{"", "yes"} {
		s.answer("Take them out of the client?", reply, "configure", "cursor")
		if text, _ := os.ReadFile(cursor); strings.Contains(string(text), `"mine"`) != (reply == "") {
			t.Errorf("after the answer %q the file is %s", reply, text)
		}
	}
}
