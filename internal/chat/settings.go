package chat

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/vault"
)

// ProviderSpec is a [config.Provider] without its key, as the API spells it.
type ProviderSpec struct {
	Type     string `json:"type"`
	API      string `json:"api,omitempty"`
	BaseURL  string `json:"base_url,omitempty"`
	APIKey   string `json:"-"`
	PerUser  bool   `json:"per_user,omitzero"`
	Disabled bool   `json:"disabled,omitzero"`
}

// ModelSpec is a [config.Model], as the API spells it.
type ModelSpec struct {
	Provider        string          `json:"provider"`
	Model           string          `json:"model"`
	DisplayName     string          `json:"display_name,omitempty"`
	Default         bool            `json:"default,omitzero"`
	Disabled        bool            `json:"disabled,omitzero"`
	ContextWindow   int             `json:"context_window,omitzero"`
	MaxOutputTokens int             `json:"max_output_tokens,omitzero"`
	Harness         *config.Harness `json:"harness,omitempty"`
	Effort          string          `json:"effort,omitempty"`
	Organizations   []string        `json:"organizations,omitzero"`
	InputPrice      float64         `json:"input_price,omitzero"`
	OutputPrice     float64         `json:"output_price,omitzero"`
	CacheReadPrice  float64         `json:"cache_read_price,omitzero"`
	CacheWritePrice float64         `json:"cache_write_price,omitzero"`
}

// Settings are all the providers and models, usable or not.
type Settings struct {
	Providers []ProviderSetting `json:"providers"`
	Models    []ModelSetting    `json:"models"`
}

// A ProviderSetting is a provider as one user finds it.
type ProviderSetting struct {
	Name string `json:"name"`
	ProviderSpec
	InFile bool `json:"in_file"`
	// OwnKey and SharedKey say which keys are stored, and KeyInFile that the configuration file gives one.
	OwnKey    bool `json:"own_key"`
	SharedKey bool `json:"shared_key"`
	KeyInFile bool `json:"key_in_file"`
	Obstacle
}

// An Obstacle says why a user's chats could not use something, or is empty.
type Obstacle struct {
	Problem string `json:"problem,omitempty"`
	// Cause is Problem without its advice on which command to run.
	Cause string `json:"-"`
}

// A ModelSetting is a model as one user finds it.
type ModelSetting struct {
	ID string `json:"id"`
	ModelSpec
	InFile    bool `json:"in_file"`
	IsDefault bool `json:"is_default"`
	// Warning says what may keep the model's harness from starting.
	Warning string `json:"warning,omitempty"`
	Obstacle
}

// Settings lists the providers and models. A member sees no addresses, and no harness's arguments or variables.
func (m *Models) Settings(ctx context.Context, who *auth.Identity) (Settings, error) {
	s := Settings{Providers: []ProviderSetting{}, Models: []ModelSetting{}}
	r, err := m.load(ctx)
	if err != nil {
		return s, err
	}
	obstacles := map[string]Obstacle{}
	for _, name := range slices.Sorted(maps.Keys(r.providers)) {
		p := r.providers[name]
		own, err := m.key(ctx, who.UserID, p)
		if err != nil {
			return s, err
		}
		shared, err := m.key(ctx, vault.Everyone, p)
		if err != nil {
			return s, err
		}
		configured, _ := expand(p.APIKey) // withKey reports the error.
		if _, err := m.withKey(ctx, who.UserID, name, p); err != nil {
			obstacles[name] = Obstacle{Problem: err.Error(), Cause: fault.WithoutCommand(err).Error()}
		}
		p.APIKey = ""
		if !access.Can(who, access.Audit, access.Installation{}) {
			p.BaseURL = ""
		}
		s.Providers = append(s.Providers, ProviderSetting{
			Name:         name,
			ProviderSpec: ProviderSpec(p.Provider),
			InFile:       p.inFile,
			OwnKey:       own != "",
			SharedKey:    shared != "",
			KeyInFile:    configured != "",
			Obstacle:     obstacles[name],
		})
	}
	usable := r.openTo(who).usable()
	r = r.onlyFor(func(model access.Restricted) bool { return access.KnowsOf(who, model) })
	for _, id := range slices.Sorted(maps.Keys(r.models)) {
		entry := r.models[id]
		isDefault := slices.ContainsFunc(usable, func(c ModelConfig) bool { return c.ID == id && c.IsDefault })
		reason, warning := r.unusable(entry), m.harnessWarning(entry.Harness)
		if h := entry.Harness; h != nil && !access.Can(who, access.Audit, access.Installation{}) {
			entry.Harness = &config.Harness{Name: h.Name, HarnessCommand: config.HarnessCommand{Command: h.Command}}
		}
		s.Models = append(s.Models, ModelSetting{
			ID: id, ModelSpec: ModelSpec(entry.Model), InFile: entry.inFile, IsDefault: isDefault, Warning: warning,
			Obstacle: cmp.Or(Obstacle{Problem: reason, Cause: reason}, obstacles[entry.Provider]),
		})
	}
	return s, nil
}

// editable returns the registry if the named entry can be changed.
func (m *Models) editable(ctx context.Context, name string, inFile func(registry) bool) (registry, error) {
	r, err := m.load(ctx)
	switch {
	case err != nil:
	case inFile(r):
		err = fault.Conflict.Errorf("%q is defined in %s; change it there", name, m.Config().Path)
	case name == "" || len(name) > 100 || strings.ContainsFunc(name, func(r rune) bool { return r == '/' || r == ' ' || !unicode.IsPrint(r) }):
		err = fault.Invalid.Errorf("the name %q must have 1 to 100 characters, and no spaces or slashes", name)
	}
	return r, err
}

// PutProvider adds or replaces a provider. A new address needs new keys.
func (m *Models) PutProvider(ctx context.Context, name string, spec ProviderSpec) error {
	r, err := m.editable(ctx, name, func(r registry) bool { return r.providers[name].inFile })
	if err != nil {
		return err
	}
	p, old := config.Provider(spec), r.providers[name]
	p.APIKey = ""
	if strings.Contains(p.BaseURL, "${") {
		return fault.Invalid.Errorf("base_url can use variables only in the configuration file")
	}
	if err := p.Check(); err != nil {
		return fault.Invalid.Errorf("%w", err)
	}
	id := old.id
	if old.Type != p.Type || old.BaseURL != p.BaseURL {
		id = store.NewID("prv")
	}
	definition, err := json.Marshal(p)
	if err == nil {
		err = m.DB.PutProvider(ctx, store.Provider{ID: id, Name: name, Definition: definition})
	}
	if err != nil || old.id == "" || old.id == id {
		return err
	}
	return m.Vault.DeleteAllOf(ctx, old.id)
}

// DeleteProvider deletes a provider and its keys. Its models are no longer offered.
func (m *Models) DeleteProvider(ctx context.Context, name string) error {
	r, err := m.editable(ctx, name, func(r registry) bool { return r.providers[name].inFile })
	if err != nil {
		return err
	}
	if err := m.DB.DeleteProvider(ctx, name); err != nil {
		return notFound(err, "provider", name)
	}
	return m.Vault.DeleteAllOf(ctx, r.providers[name].id)
}

// PutModel adds or replaces a model.
func (m *Models) PutModel(ctx context.Context, id string, spec ModelSpec) error {
	r, err := m.editable(ctx, id, func(r registry) bool { return r.models[id].inFile })
	if err != nil {
		return err
	}
	if err := config.Model(spec).Check(); err != nil {
		return fault.Invalid.Errorf("%w", err)
	}
	if _, ok := r.providers[spec.Provider]; !ok {
		return fault.Invalid.Errorf("the provider %q is not one of %v", spec.Provider, slices.Sorted(maps.Keys(r.providers)))
	}
	if spec.Harness != nil {
		if err := spec.Harness.CheckProvider(r.providers[spec.Provider].Provider); err != nil {
			return fault.Invalid.Errorf("%w", err)
		}
	}
	changed := map[string]config.Model{id: config.Model(spec)}
	for other, entry := range r.models {
		if spec.Default && entry.Default && !entry.inFile && other != id {
			entry.Default = false
			changed[other] = entry.Model
		}
	}
	for id, entry := range changed {
		definition, err := json.Marshal(entry)
		if err == nil {
			err = m.DB.PutModel(ctx, store.Model{Name: id, Definition: definition})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// DeleteModel deletes a model.
func (m *Models) DeleteModel(ctx context.Context, id string) error {
	if _, err := m.editable(ctx, id, func(r registry) bool { return r.models[id].inFile }); err != nil {
		return err
	}
	return notFound(m.DB.DeleteModel(ctx, id), "model", id)
}

// SetKey stores the caller's key for a provider or, if shared, everyone's.
func (m *Models) SetKey(ctx context.Context, who *auth.Identity, provider, key string, shared bool) error {
	p, place, err := m.findKey(ctx, who, provider, shared)
	key = strings.Trim(key, " \t\r\n\uFEFF")
	switch {
	case err != nil:
		return err
	case shared && p.PerUser:
		return fault.Invalid.Errorf("the provider %q takes a key from each user, so it would not use a shared one", provider)
	case key == "" || len(key) > 8<<10 || strings.ContainsFunc(key, unicode.IsControl):
		return fault.Invalid.Errorf("a key must be one line of at most 8 KiB, and cannot be blank")
	}
	return m.Vault.Put(ctx, place, vault.Record{Fields: map[string]string{keyField: key}})
}

// DeleteKey deletes the caller's key for a provider or, if shared, everyone's.
func (m *Models) DeleteKey(ctx context.Context, who *auth.Identity, provider string, shared bool) error {
	_, place, err := m.findKey(ctx, who, provider, shared)
	if err != nil {
		return err
	}
	return m.Vault.Delete(ctx, place)
}

// findKey returns a provider, and the place in the vault of a key for it that the caller may change.
func (m *Models) findKey(ctx context.Context, who *auth.Identity, provider string, shared bool) (providerEntry, vault.Key, error) {
	if err := access.Require(who, access.Own, access.Account{Shared: shared}); err != nil {
		return providerEntry{}, vault.Key{}, err
	}
	r, err := m.load(ctx)
	p, exists := r.providers[provider]
	if err == nil && !exists {
		err = notFound(store.ErrNotFound, "provider", provider)
	}
	place := vault.Key{Subject: p.id, UserID: who.UserID}
	if shared {
		place.UserID = vault.Everyone
	}
	return p, place, err
}

func notFound(err error, kind, name string) error {
	if errors.Is(err, store.ErrNotFound) {
		return fault.NotFound.Errorf("there is no %s %q; see `patchbay models list`", kind, name)
	}
	return err
}
