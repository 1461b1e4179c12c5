package sources

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/patchbay/patchbay/internal/base/textfile"
)

// The files that follow [Options.State].
const (
	addedSuffix   = ".json"
	editionSuffix = ".version"
)

// An edition is the version that was given to one state of the context.
type edition struct {
	Version uint64 `json:"version"`
	Digest  string `json:"digest"`
}

// advance gives a changed context its version: the one that another tracker
// gave it, or else the next. If the file fails, versions count from the start
// of this tracker.
func (t *Tracker) advance(digest string) {
	var kept edition
	if t.load(editionSuffix, &kept) == nil && kept.Digest == digest && kept.Version > t.latest.Version {
		t.latest = kept
		return
	}
	t.latest = edition{Version: max(t.latest.Version, kept.Version) + 1, Digest: digest}
	_ = t.save(editionSuffix, t.latest)
}

func (t *Tracker) loadAdded() error {
	if t.opts.State == "" {
		return nil
	}
	var added []string
	if err := t.load(addedSuffix, &added); err != nil {
		return fmt.Errorf("added sources in %s (delete the file to start afresh): %w", t.opts.State+addedSuffix, err)
	}
	t.added = added
	return nil
}

// load leaves value alone if there is no such file.
func (t *Tracker) load(suffix string, value any) error {
	if t.opts.State == "" {
		return nil
	}
	data, err := os.ReadFile(t.opts.State + suffix)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}

func (t *Tracker) save(suffix string, value any) error {
	if t.opts.State == "" {
		return nil
	}
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(t.opts.State), 0o700); err != nil {
		return err
	}
	return textfile.Write(t.opts.State+suffix, data, 0o600)
}
