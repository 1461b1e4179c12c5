package review

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
)

// A Setting is a template or a model provider that is new or changed in a file
// that agents can edit, and so waits for approval.
type Setting struct {
	Kind, Name, File string
	// Definition is JSON with its keys masked, and Digest identifies it. Only an
	// admin is given them.
	Definition, Digest string
}

// Settings are the entries of one kind in one reading of a configuration file.
// If agents can edit the file, an entry is used only as it was at the file's
// first load, or as an admin approved it.
type Settings[T any] struct {
	DB       *store.DB
	Kind     store.SettingKind
	File     string
	Editable bool // by agents
	Entries  map[string]T
	// Digest covers all of an entry that needs approval. Digests are stored.
	Digest func(T) string
	// Define returns an entry as JSON, with its keys masked.
	Define func(T) string
}

// PinFirstLoad accepts the entries of a file that has not been loaded before.
func (s Settings[T]) PinFirstLoad(ctx context.Context) error {
	if !s.Editable {
		return nil
	}
	pins := store.SettingPins{}
	for name, entry := range s.Entries {
		pins[name] = s.Digest(entry)
	}
	return s.DB.InitSettingPins(ctx, s.Kind, s.File, pins)
}

// HeldNames returns the names of the entries that wait for approval, in order.
func (s Settings[T]) HeldNames(ctx context.Context) ([]string, error) {
	if !s.Editable {
		return nil, nil
	}
	pins, err := s.DB.SettingPins(ctx, s.Kind, s.File)
	// A restored database may not know the file yet. Then nothing in it is pinned.
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	isPinned := func(name string) bool { return pins[name] == s.Digest(s.Entries[name]) }
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Entries)), isPinned), nil
}

// Held describes the entries that wait for approval, in order of name.
func (s Settings[T]) Held(ctx context.Context) (held []Setting, err error) {
	names, err := s.HeldNames(ctx)
	for _, name := range names {
		entry := s.Entries[name]
		held = append(held, Setting{Kind: s.Kind.Name, Name: name, File: s.File, Definition: s.Define(entry), Digest: s.Digest(entry)})
	}
	return held, err
}

// Approve accepts an entry as the file has it. Given a held entry's digest, it
// accepts just what was shown, or nothing.
func (s Settings[T]) Approve(ctx context.Context, name, digest string) error {
	entry, ok := s.Entries[name]
	switch {
	case !ok:
		return fault.NotFound.Errorf("%s has no %s %q", s.File, s.Kind.Name, name)
	case digest != "" && digest != s.Digest(entry):
		return fault.Conflict.Errorf("the %s %q has changed since it was shown, so nothing was approved; look at it again", s.Kind.Name, name)
	case !s.Editable:
		return nil
	default:
		return s.DB.PinSetting(ctx, s.Kind, s.File, name, s.Digest(entry))
	}
}
