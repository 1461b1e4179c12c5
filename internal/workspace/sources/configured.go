package sources

import (
	"encoding/json"
	"os"
	"path"
	"path/filepath"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/tailscale/hujson"

	"github.com/patchbay/patchbay/internal/config"
)

// clientSettings are the keys by which a project's settings for a client name more instruction files.
type clientSettings struct {
	// Instructions are OpenCode's paths and globs. It allows URLs too, which match no file here.
	Instructions config.NameList `json:"instructions"`
	// Context.FileName is Gemini CLI's, and ContextFileName is its earlier spelling.
	Context struct {
		FileName config.NameList `json:"fileName"`
	} `json:"context"`
	ContextFileName config.NameList `json:"contextFileName"`
}

var settingsFiles = []string{"opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc", ".gemini/settings.json"}

// readConfiguredInstructions reads the files that clients' settings in a folder name.
func (s *scan) readConfiguredInstructions(in folder) {
	for _, name := range settingsFiles {
		settings := s.readSettings(filepath.Join(in.path, name))
		for _, patterns := range []config.NameList{settings.Instructions, settings.Context.FileName, settings.ContextFileName} {
			for _, pattern := range patterns {
				s.readMatching(in, path.Clean(pattern))
			}
		}
	}
}

// readSettings gives nothing for a faulty file. Its own client reports that.
func (s *scan) readSettings(name string) (settings clientSettings) {
	target, err := s.probe(name)
	if err != nil {
		return settings
	}
	text, _, err := readText(os.OpenFile, target, MaxResourceBytes)
	if err != nil {
		return settings
	}
	if data, err := hujson.Standardize([]byte(text + "\n")); err == nil {
		_ = json.Unmarshal(data, &settings) // A key of the wrong type leaves the others usable.
	}
	return settings
}

// readMatching reads the files of a folder that match a glob.
func (s *scan) readMatching(in folder, glob string) {
	if !filepath.IsLocal(glob) {
		return
	}
	fixed, _ := doublestar.SplitPattern(glob)
	s.depend(filepath.Join(in.path, glob))
	s.watchWhole(filepath.Join(in.path, fixed))
	names, _ := doublestar.Glob(os.DirFS(in.path), glob, doublestar.WithFilesOnly(), doublestar.WithNoFollow()) // A faulty glob matches nothing.
	for _, name := range names[:min(len(names), MaxResources)] {
		if name = filepath.Join(in.path, name); s.mayImport(name) {
			s.readPlainInstruction(in, name)
		}
	}
}
