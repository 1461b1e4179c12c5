package preset

import (
	"slices"

	"github.com/patchbay/patchbay/internal/config"
)

// SandboxFor returns the sandbox for an entry that is to have one and does not
// say which. It grants what the entry's preset needs, if it has one, and lets the
// command read the directory that the entry runs it in.
func SandboxFor(entry *config.Server) *config.Sandbox {
	p := Of(entry)
	sandbox := &config.Sandbox{Egress: slices.Clone(p.Egress)}
	if p.TakesDirectories {
		for _, dir := range entry.Args[len(p.server.Args):] {
			sandbox.Write = append(sandbox.Write, string(dir))
		}
	}
	if entry.Cwd != "" {
		sandbox.Read = []string{entry.Cwd}
	}
	return sandbox
}

// RunsCommand reports whether a preset is a local program, which a sandbox can confine.
func (p Preset) RunsCommand() bool { return p.server.Command != "" }
