//go:build unix

package cli

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestConfigSSHKeepsTheUsersOwnLines(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("PATCHBAY_HOME", "/srv/100% mine")
	kept, link := filepath.Join(home, "dotfile"), filepath.Join(home, "config")
	const own = "User me\r\n# caf\xe9\r\nHost *\r\n  ForwardAgent yes"
	if err := errors.Join(os.WriteFile(kept, []byte(own), 0o644), os.Symlink(kept, link)); err != nil {
		t.Fatal(err)
	}
	read := func(file string) string {
		text, _ := os.ReadFile(file)
		return string(text)
	}
	for range 2 {
		expect(t, 0, words("workspaces config-ssh --file "+link), "ssh NAME.patchbay")
	}
	if got := read(kept); !strings.HasSuffix(got, own) || strings.Count(got, "ProxyCommand env 'PATCHBAY_HOME=/srv/100%% mine' ") != 1 {
		t.Errorf("the file has become:\n%s", got)
	}
	expect(t, 0, words("workspaces config-ssh --remove --file "+link))
	if got := read(kept); got != own {
		t.Errorf("after --remove: %q", got)
	}

	printed := expect(t, 0, words("workspaces config-ssh --print"))
	expect(t, 0, words("workspaces config-ssh"))
	usual := filepath.Join(home, ".ssh", "config")
	if got := read(usual); got != printed {
		t.Errorf("wrote %q, printed %q", got, printed)
	}
	if err := os.WriteFile(usual, []byte(sshBlockStart+"\nHost mine\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	expect(t, 1, words("workspaces config-ssh"), "by hand")
}

func TestCpPlacesCopiesAsCpDoes(t *testing.T) {
	startDaemonFor(t, "{}")
	expect(t, 0, words("workspaces allow-unconfined"))
	expect(t, 0, words("workspaces create w"))
	inside := func(script string, parts ...string) {
		expect(t, 0, []string{"workspaces", "exec", "w", script}, parts...)
	}
	t.Chdir(t.TempDir())
	outside := t.TempDir()
	inside("mkdir d; echo one >d/f; mkfifo d/pipe; ln -s '" + outside + "' d/away")

	expect(t, 0, words("workspaces cp w:d/f renamed"), "Copied 1 file, 4 B")
	expect(t, 0, words("workspaces cp w:d ."), "Copied 2 files", "Skipped d/pipe")
	expect(t, 0, words("workspaces cp renamed w:d"))
	expect(t, 0, words("workspaces cp d w:second"))
	expect(t, 0, words("workspaces cp d/. w:second --json"), `"files": 2`)
	inside("cat d/renamed second/f; ls second", "one one away f")

	// A second download must not write through the link that the first one made.
	inside("rm d/away; mkdir d/away; echo x >d/away/x")
	expect(t, 1, words("workspaces cp w:d ."), "away")
	if entries, _ := os.ReadDir(outside); len(entries) > 0 {
		t.Errorf("the download wrote %v outside its target", entries)
	}
	expect(t, 1, words("workspaces cp w:missing ."), "missing", "not exist")
	expect(t, 1, words("workspaces cp missing w:"), "missing")
	expect(t, 1, words("workspaces cp renamed w:nowhere/"), "no folder")
	expect(t, 2, words("workspaces cp a b"), "WORKSPACE:PATH")
}
