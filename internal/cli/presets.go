package cli

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/config/preset"
	"github.com/patchbay/patchbay/internal/surface/api"
)

func presetsCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "presets",
		Short: "List the servers that can be added by name",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return a.show(api.PresetList{Presets: preset.All()}, func() {
				var rows [][]any
				for _, p := range preset.All() {
					rows = append(rows, []any{p.Name, p.Description})
				}
				a.table([]string{"NAME", "DESCRIPTION"}, rows)
			})
		},
	}
}

// impliedPreset returns the preset that the arguments of `servers add` stand
// for by themselves, if any: its name alone, or with the directories it takes.
func impliedPreset(args []string) string {
	p, err := preset.Find(args[0])
	for _, arg := range args[1:] {
		if info, err := os.Stat(arg); !p.TakesDirectories || err != nil || !info.IsDir() {
			return ""
		}
	}
	if err != nil {
		return ""
	}
	return p.Name
}

// applyPreset fills in an entry, and leaves what flags have set.
func (c *client) applyPreset(entry *config.Server, presetName, server string, args []string) error {
	p, err := preset.Find(presetName)
	if err != nil {
		return usageError{error: err}
	}
	for i, dir := range args {
		if p.TakesDirectories && !strings.HasPrefix(dir, "~") && !c.remote {
			args[i], err = filepath.Abs(dir)
			if err != nil {
				return err
			}
		}
	}
	base, err := p.For(server, args...)
	if err != nil {
		return usageError{error: err}
	}
	under := func(base, own map[string]config.Text) map[string]config.Text {
		merged := map[string]config.Text{}
		maps.Copy(merged, base)
		maps.Copy(merged, own)
		return merged
	}
	entry.Command, entry.Args, entry.URL = base.Command, base.Args, cmp.Or(entry.URL, base.URL)
	entry.Env, entry.Headers, entry.Share = under(base.Env, entry.Env), under(base.Headers, entry.Headers), cmp.Or(entry.Share, base.Share)
	return nil
}
