package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/base/textfile"
)

const (
	sshBlockStart = `# Patchbay's workspaces. "patchbay workspaces config-ssh" rewrites these lines.`
	sshBlockEnd   = "# End of Patchbay's workspaces."
)

// sshBlock matches the lines that config-ssh wrote, and the empty one after them.
var sshBlock = regexp.MustCompile(`(?ms)^` + regexp.QuoteMeta(sshBlockStart) + `.*?^` + regexp.QuoteMeta(sshBlockEnd) + `[ \t]*(\r?\n){0,2}`)

// sshSettings are the lines of ssh_config that lead to a workspace.
func sshSettings() []string {
	// An editor runs ssh without the variables of the user's shell.
	self := launch(false)
	command := []string{self.Command}
	nullDevice, quote := os.DevNull, func(words []string) string { return `"` + strings.Join(words, `" "`) + `"` }
	if runtime.GOOS != "windows" {
		quote = shellWords
		if home := self.Env["PATCHBAY_HOME"]; home != "" {
			command = append([]string{"env", "PATCHBAY_HOME=" + home}, command...)
		}
	}
	return []string{
		"ProxyCommand " + strings.ReplaceAll(quote(command), "%", "%%") + " workspaces ssh --stdio %h",
		// The daemon has already authenticated both ends, so there is no host key to check.
		"StrictHostKeyChecking no",
		"UserKnownHostsFile " + nullDevice,
		"LogLevel ERROR",
		// A workspace runs code that the user has not read, which must not get their keys or their display.
		"ForwardAgent no",
		"ForwardX11 no",
		// A proxy in front of the daemon may close a silent connection.
		"ServerAliveInterval 30",
	}
}

// withSSHBlock returns the text of an ssh_config with Patchbay's lines at its top,
// where they win over a "Host *", or without them.
func withSSHBlock(text string, present bool) (string, error) {
	rest := sshBlock.ReplaceAllLiteralString(text, "")
	if strings.Contains(rest, sshBlockStart) || strings.Contains(rest, sshBlockEnd) {
		return "", errors.New("one of the two comments around Patchbay's lines is missing: remove those lines by hand")
	}
	if !present {
		return rest, nil
	}
	// The closing "Host *" lets the settings that stood first in the file go on applying to every host.
	block := fmt.Sprintf("%s\nHost *%s\n    %s\nHost *\n%s\n\n", sshBlockStart, sshSuffix, strings.Join(sshSettings(), "\n    "), sshBlockEnd)
	if strings.Contains(rest, "\r\n") {
		block = strings.ReplaceAll(block, "\n", "\r\n")
	}
	return block + rest, nil
}

// editSSHConfig adds or removes Patchbay's lines. It keeps the file's mode and encoding, and a link to it.
func editSSHConfig(file string, present bool) error {
	if target, err := filepath.EvalSymlinks(file); err == nil {
		file = target
	}
	mode := fs.FileMode(0o600)
	if info, err := os.Stat(file); err == nil {
		mode = info.Mode().Perm()
	}
	data, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	text, encoding := textfile.Decode(data)
	edited, err := withSSHBlock(string(text), present)
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	if edited == string(text) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	return textfile.Write(file, encoding.Encode([]byte(edited)), mode)
}

func configSSHCommand(a *app) *cobra.Command {
	var file string
	var remove, printOnly bool
	cmd := &cobra.Command{
		Use: "config-ssh", Short: "Let ssh, scp, rsync and editors reach each workspace as NAME" + sshSuffix, Args: cobra.NoArgs,
	}
	cmd.RunE = func(*cobra.Command, []string) error {
		block, _ := withSSHBlock("", !remove) // An empty text has no stray comment.
		done := struct {
			File string `json:"file,omitempty"`
			Text string `json:"text"`
		}{Text: block}
		if printOnly {
			return a.show(done, func() { a.printf("%s", block) })
		}
		done.File = textfile.ExpandHome(file)
		if err := editSSHConfig(done.File, !remove); err != nil {
			return err
		}
		return a.show(done, func() {
			if remove {
				a.printf("Patchbay's lines are no longer in %s.\n", done.File)
			} else {
				a.printf("Updated %s. Each workspace is now a host for ssh and your editor, as in: ssh NAME%s\n", done.File, sshSuffix)
			}
		})
	}
	cmd.Flags().StringVar(&file, "file", "~/.ssh/config", "the SSH configuration `FILE`")
	cmd.Flags().BoolVar(&printOnly, "print", false, "print the lines, and change nothing")
	cmd.Flags().BoolVar(&remove, "remove", false, "take the lines out again")
	cmd.MarkFlagsMutuallyExclusive("print", "remove")
	return cmd
}
