package cli

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/config/preset"
)

// sandboxFlags are the flags with which `servers add` describes a sandbox.
type sandboxFlags struct {
	on                  bool
	read, write, egress []string
}

func (f *sandboxFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.on, "sandbox", false, "run the command in a sandbox, which the next three flags imply")
	flags.StringArrayVar(&f.read, "sandbox-read", nil, "let the sandbox read `PATH`")
	flags.StringArrayVar(&f.write, "sandbox-write", nil, "let the sandbox read and write `PATH`")
	flags.StringArrayVar(&f.egress, "sandbox-egress", nil, "limit its network to each `ADDRESS` given: host, *.host or host:port; or none")
}

// applySandbox gives an entry the sandbox that the flags ask for, if any.
func (c *client) applySandbox(entry *config.Server, f sandboxFlags) {
	if !f.on && f.read == nil && f.write == nil && f.egress == nil {
		return
	}
	sandbox := preset.SandboxFor(entry)
	for _, path := range f.read {
		sandbox.Read = append(sandbox.Read, c.pathForDaemon(path))
	}
	for _, path := range f.write {
		sandbox.Write = append(sandbox.Write, c.pathForDaemon(path))
	}
	if f.egress != nil {
		sandbox.Egress = slices.DeleteFunc(f.egress, func(address string) bool { return address == "none" })
	}
	entry.Sandbox = sandbox
}

// pathForDaemon makes a relative path absolute, if the daemon runs on this machine.
func (c *client) pathForDaemon(path string) string {
	absolute, err := filepath.Abs(path)
	if err != nil || c.remote || path == "" || strings.HasPrefix(path, "~") || strings.Contains(path, "${") {
		return path
	}
	return absolute
}
