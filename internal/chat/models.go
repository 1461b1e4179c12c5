package chat

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/chat/llm"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/vault"
)

// keyField is where a provider's record in the vault has its API key.
const keyField = "apiKey"

// Models joins the providers and models of the configuration file with those
// in the database. It reads both afresh each time.
type Models struct {
	DB     *store.DB
	Config func() *config.Config
	Vault  *vault.Vault
	// Review says that agents can edit the configuration file, so that a provider
	// that changes after its first load waits for approval.
	Review bool
	// LocalWorkspaces says that workspaces can run on the daemon's machine, with its PATH.
	LocalWorkspaces bool
}

// A ModelConfig is a model that a chat can be created with.
type ModelConfig struct {
	ID          string `json:"id"`
	Model       string `json:"model"`
	DisplayName string `json:"display_name"`
	IsDefault   bool   `json:"is_default"`
	// Harness names the coding agent that runs the model, if one does.
	Harness string `json:"harness,omitempty"`
}

type providerEntry struct {
	config.Provider
	// id is what the vault stores keys under. It changes with the address, so that no key
	// follows an edit to a server that it was not given for.
	id     string
	inFile bool
	// held says that the provider changed in the file, and waits for approval.
	held bool
}

type modelEntry struct {
	config.Model
	inFile bool
}

type registry struct {
	providers map[string]providerEntry
	models    map[string]modelEntry
}

func (m *Models) load(ctx context.Context) (registry, error) {
	r := registry{providers: map[string]providerEntry{}, models: map[string]modelEntry{}}
	providers, err := m.DB.Providers(ctx)
	if err != nil {
		return r, err
	}
	models, err := m.DB.Models(ctx)
	if err != nil {
		return r, err
	}
	for _, row := range providers {
		p := providerEntry{id: row.ID}
		err = cmp.Or(err, json.Unmarshal(row.Definition, &p.Provider))
		r.providers[row.Name] = p
	}
	for _, row := range models {
		var entry modelEntry
		err = cmp.Or(err, json.Unmarshal(row.Definition, &entry.Model))
		r.models[row.Name] = entry
	}
	if err != nil {
		return r, err
	}
	file := m.Config()
	held, err := m.providersOf(file).HeldNames(ctx)
	for name, p := range file.Providers {
		address, _ := expand(p.BaseURL) // withKey reports the error.
		sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", name, p.Type, strings.TrimRight(address, "/")))
		r.providers[name] = providerEntry{Provider: p, id: fmt.Sprintf("prv_%x", sum[:8]), inFile: true, held: slices.Contains(held, name)}
	}
	for name, entry := range file.Models {
		r.models[name] = modelEntry{Model: entry, inFile: true}
	}
	return r, err
}

// unusable says why a model is not offered, or returns "".
func (r registry) unusable(entry modelEntry) string {
	switch p, ok := r.providers[entry.Provider]; {
	case entry.Disabled:
		return "it is disabled"
	case !ok:
		return fmt.Sprintf("there is no provider %q", entry.Provider)
	case p.Disabled:
		return fmt.Sprintf("its provider %q is disabled", entry.Provider)
	case entry.Harness != nil:
		if err := entry.Harness.CheckProvider(p.Provider); err != nil {
			return err.Error()
		}
	}
	return ""
}

// usable lists the models on offer. The default is the one marked so in the
// database, or else in the file, or else the first.
func (r registry) usable() []ModelConfig {
	list, chosen := []ModelConfig{}, -1
	for _, id := range slices.Sorted(maps.Keys(r.models)) {
		entry := r.models[id]
		if r.unusable(entry) != "" {
			continue
		}
		if entry.Default && (chosen < 0 || !entry.inFile) {
			chosen = len(list)
		}
		offered := ModelConfig{ID: id, Model: entry.Model.Model, DisplayName: cmp.Or(entry.DisplayName, id)}
		if entry.Harness != nil {
			offered.Harness = entry.Harness.String()
		}
		list = append(list, offered)
	}
	if len(list) > 0 {
		list[max(chosen, 0)].IsDefault = true
	}
	return list
}

// Usable lists the models that someone's chats can use.
func (m *Models) Usable(ctx context.Context, who *auth.Identity) ([]ModelConfig, error) {
	r, err := m.load(ctx)
	return r.openTo(who).usable(), err
}

// A model is all that it takes to make one user's request.
type model struct {
	config.Model
	id       string
	provider llm.Provider
	limits   llm.ReplyLimits
}

// resolve finds a model, or the default if id is "", and the user's key for it.
func (m *Models) resolve(ctx context.Context, userID, id string) (model, error) {
	r, err := m.loadFor(ctx, userID)
	if err != nil {
		return model{}, err
	}
	var ids []string
	for _, c := range r.usable() {
		ids = append(ids, c.ID)
		if id == "" && c.IsDefault {
			id = c.ID
		}
	}
	entry, known := r.models[id]
	switch {
	case known && r.unusable(entry) != "":
		return model{}, fault.Invalid.Errorf("model_config_id %q cannot be used, because %s; the usable ones are [%s]",
			id, r.unusable(entry), strings.Join(ids, ", "))
	case len(ids) == 0:
		return model{}, fault.Invalid.Errorf("no model is set up for chats; an admin can add one with `patchbay models add`, " +
			`or under "providers" and "models" in the configuration`)
	case !known:
		return model{}, fault.Invalid.Errorf("model_config_id %q is not one of [%s]", id, strings.Join(ids, ", "))
	}
	provider, err := m.withKey(ctx, userID, entry.Provider, r.providers[entry.Provider])
	configured := m.Config().Limits
	limits := llm.ReplyLimits{Bytes: int(configured.ReplySize), Time: time.Duration(configured.ReplyTimeout)}
	return model{Model: entry.Model, id: id, provider: provider, limits: limits}, err
}

// resolveFor finds the model of a chat that exists.
func (m *Models) resolveFor(ctx context.Context, c store.Chat) (model, error) {
	found, err := m.resolve(ctx, c.OwnerID, c.Model)
	if err != nil && found.id == "" && fault.KindOf(err) != fault.Internal {
		err = fault.WithCommand(err, "give the chat another with `patchbay chats model %s MODEL`", c.ID)
	}
	return found, err
}

// withKey returns a provider's address and the key to send it: the user's own, or
// else the shared one, or else the one in the file.
func (m *Models) withKey(ctx context.Context, userID, name string, p providerEntry) (llm.Provider, error) {
	out := llm.Provider{Type: p.Type, API: p.API, BaseURL: p.BaseURL}
	if p.held {
		return out, fault.WithCommand(fault.Conflict.Errorf("the provider %q changed in %s", name, m.Config().Path),
			"an admin can check it there and run `patchbay models approve %s`", name)
	}
	var err error
	if p.inFile {
		out.BaseURL, err = expand(p.BaseURL)
		if err != nil {
			return out, fault.Invalid.Errorf("the base URL of the provider %q: %w", name, err)
		}
	}
	out.Key, err = m.key(ctx, userID, p)
	if err != nil || out.Key != "" {
		return out, err
	}
	if p.PerUser {
		return out, fault.WithCommand(fault.Invalid.Errorf("you have no API key for the provider %q", name), "add yours with `patchbay models key %s`",
			name)
	}
	out.Key, err = m.key(ctx, vault.Everyone, p)
	if err != nil || out.Key != "" {
		return out, err
	}
	out.Key, err = expand(p.APIKey)
	if err != nil {
		return out, fault.WithCommand(fault.Invalid.Errorf("there is no API key for the provider %q: %w", name, err),
			"set it, or run `patchbay models key %s`", name)
	}
	if out.Key == "" && out.Hosted() {
		return out, fault.WithCommand(fault.Invalid.Errorf("there is no API key for the provider %q", name),
			"add yours with `patchbay models key %s`, or as an admin everyone's with --shared", name)
	}
	return out, nil
}

func (m *Models) key(ctx context.Context, userID string, p providerEntry) (string, error) {
	r, err := m.Vault.Get(ctx, vault.Key{Subject: p.id, UserID: userID})
	return r.Fields[keyField], err
}

// expand replaces the variables in a provider's setting from the daemon's environment.
func expand(text string) (string, error) {
	var err error
	text = config.Substitute(text, func(v config.Variable) string {
		value, _ := config.LookupEnv(v.Name)
		if value == "" && !v.Optional {
			err = fmt.Errorf("the variable %s %s", v.Name, config.UnsetReason(v.Name))
		}
		return cmp.Or(value, v.Fallback)
	})
	return strings.TrimSpace(text), err
}

// charge adds a request to a chat's usage. Without prices of their own, cached
// tokens cost what other input does.
func (m model) charge(total *store.ChatUsage, u llm.Usage) {
	total.InputTokens += u.Input + u.CacheRead + u.CacheWrite
	total.CachedTokens += u.CacheRead
	total.CacheWriteTokens += u.CacheWrite
	total.OutputTokens += u.Output
	total.Spend += (float64(u.Input)*m.InputPrice + float64(u.Output)*m.OutputPrice +
		float64(u.CacheRead)*cmp.Or(m.CacheReadPrice, m.InputPrice) +
		float64(u.CacheWrite)*cmp.Or(m.CacheWritePrice, m.InputPrice)) / 1e6
}
