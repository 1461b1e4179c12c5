package web

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/chat/acp"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/operation"
)

func (d *dashboard) modelRoutes() {
	ops := d.ops.Models
	d.page("/settings/models", ops.Settings.Declaration, func(r request) (page, error) {
		settings, err := read(r, ops.Settings, none)
		return page{title: "Models", body: modelsPage(settings), watch: []*wake.Signal{d.ops.Changes.Models, d.ops.Changes.Vault}}, err
	})
	d.action("/settings/providers", ops.PutProvider.Declaration, d.saveProvider)
	d.action("/settings/providers/{name}/edit", ops.PutProvider.Declaration, d.saveProvider)
	d.action("/settings/providers/{name}/key", ops.SetKey.Declaration, func(r request) (outcome, error) {
		key := operation.ProviderKey{Provider: r.PathValue("name"), Key: r.field("key"), Shared: r.isChecked("shared"), Delete: r.isChecked("delete")}
		_, err := do(r, ops.SetKey, key)
		return outcome{Notice: pick(key.Delete, "Deleted ", "Saved ") + keyName(key.Shared)}, err
	})
	form(d, "/settings/providers/{name}/delete", ops.DeleteProvider, "Removed the provider",
		func(r request) operation.ProviderName { return operation.ProviderName{Name: r.PathValue("name")} })
	d.action("/settings/models", ops.Put.Declaration, d.saveModel)
	d.action("/settings/models/{name}/edit", ops.Put.Declaration, d.saveModel)
	form(d, "/settings/models/{name}/delete", ops.Delete, "Removed the model",
		func(r request) operation.ModelID { return operation.ModelID{ID: r.PathValue("name")} })
}

// settingName returns the name of what a form saves. A form that edits has it in
// its path, and one that adds in a field. Neither may do the other's work.
func settingName(r request, kind string, exists func(name string) bool) (string, error) {
	edited, added := r.PathValue("name"), r.field("name")
	switch {
	case edited != "" && !exists(edited):
		return "", fault.NotFound.Errorf("the %s %q has been removed", kind, edited)
	case edited == "" && exists(added):
		return "", fault.Conflict.Errorf("there already is a %s named %q. Edit that one, or choose another name", kind, added)
	}
	return cmp.Or(edited, added), nil
}

func (d *dashboard) saveProvider(r request) (outcome, error) {
	settings, err := read(r, d.ops.Models.Settings, none)
	if err != nil {
		return outcome{}, err
	}
	specs := map[string]*chat.ProviderSpec{}
	for _, p := range settings.Providers {
		specs[p.Name] = &p.ProviderSpec
	}
	name, err := settingName(r, "provider", func(name string) bool { return specs[name] != nil })
	if err != nil {
		return outcome{}, err
	}
	spec := *cmp.Or(specs[name], &chat.ProviderSpec{})
	spec.Type, spec.API, spec.BaseURL = r.field("type"), r.field("api"), r.field("url")
	spec.PerUser, spec.Disabled = r.isChecked("per-user"), r.isChecked("disabled")
	_, err = do(r, d.ops.Models.PutProvider, operation.NewProvider{Name: name, Spec: spec})
	if err == nil && r.field("key") != "" {
		_, err = do(r, d.ops.Models.SetKey, operation.ProviderKey{Provider: name, Key: r.field("key"), Shared: !spec.PerUser})
	}
	return outcome{Notice: "Saved the provider"}, err
}

func (d *dashboard) saveModel(r request) (outcome, error) {
	settings, err := read(r, d.ops.Models.Settings, none)
	if err != nil {
		return outcome{}, err
	}
	specs := map[string]*chat.ModelSpec{}
	for _, m := range settings.Models {
		specs[m.ID] = &m.ModelSpec
	}
	name, err := settingName(r, "model", func(name string) bool { return specs[name] != nil })
	if err != nil {
		return outcome{}, err
	}
	// What the form does not show stays as it is.
	spec := *cmp.Or(specs[name], &chat.ModelSpec{})
	spec.Provider, spec.Model, spec.DisplayName = r.field("provider"), r.field("model"), r.field("display-name")
	spec.Effort, spec.Default, spec.Disabled = r.field("effort"), r.isChecked("default"), r.isChecked("disabled")
	if names := r.field("organizations"); names != strings.Join(spec.Organizations, " ") {
		spec.Organizations = organizationsField(r)
	}
	spec.Harness, err = readHarness(r)
	err = cmp.Or(err,
		readNumber(r, "window", "the context window", &spec.ContextWindow),
		readNumber(r, "max-output", "the limit on output", &spec.MaxOutputTokens),
		readNumber(r, "input-price", "the input price", &spec.InputPrice),
		readNumber(r, "output-price", "the output price", &spec.OutputPrice),
		readNumber(r, "cache-read-price", "the price of reading the cache", &spec.CacheReadPrice),
		readNumber(r, "cache-write-price", "the price of writing the cache", &spec.CacheWritePrice))
	if err == nil {
		_, err = do(r, d.ops.Models.Put, operation.NewModel{ID: name, Spec: spec})
	}
	return outcome{Notice: "Saved the model"}, err
}

// otherHarness is the form's choice for an agent that is given by its command.
const otherHarness = "other"

func readHarness(r request) (*config.Harness, error) {
	switch name := r.field("harness"); {
	case name == "":
		return nil, nil
	case name != otherHarness:
		return &config.Harness{Name: name}, nil
	}
	argv, err := splitCommand(r.field("command"))
	env, badEnv := pastedEnv(r.text("env"))
	if err := cmp.Or(err, badEnv); err != nil {
		return nil, fault.Invalid.Errorf("%w", err)
	}
	return &config.Harness{HarnessCommand: config.HarnessCommand{Command: argv[0], Args: argv[1:], Env: env}}, nil
}

// harnessInputs returns the form's fields for a harness, which may be nil.
func harnessInputs(h *config.Harness) (choice, command, env input) {
	choice = input{name: "harness", label: "Agent", options: []option{{value: "", label: "Patchbay's own loop"}}}
	for _, name := range config.Harnesses {
		choice.options = append(choice.options, option{value: name, label: acp.Title(config.Harness{Name: name})})
	}
	choice.options = append(choice.options, option{value: otherHarness, label: "Another ACP agent"})
	command = input{name: "command", label: "Command", placeholder: "my-agent --acp", required: true, mono: true}
	env = input{name: "env", label: "Variables", placeholder: "MY_BASE_URL=${PATCHBAY_MODEL_URL}", rows: 2, mono: true}
	if h == nil {
		return choice, command, env
	}
	choice.value = cmp.Or(h.Name, otherHarness)
	if h.Name == "" {
		command.value = joinCommand(acp.Argv(*h))
	}
	for _, name := range slices.Sorted(maps.Keys(h.Env)) {
		env.value += name + "=" + string(h.Env[name]) + "\n"
	}
	return choice, command, env
}

// joinCommand writes a command as splitCommand reads it.
func joinCommand(argv []string) string {
	var words []string
	for _, word := range argv {
		if word == "" || strings.ContainsAny(word, " \t'\"") {
			word = "'" + strings.ReplaceAll(word, "'", `'"'"'`) + "'"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func describeModel(m chat.ModelSetting) string {
	parts := []string{m.Provider, m.Model}
	if m.Harness != nil {
		parts = append(parts, "in "+acp.Title(*m.Harness))
	}
	if m.IsDefault {
		parts = append(parts, "the default")
	}
	return strings.Join(parts, " · ")
}

func providerOptions(s chat.Settings) []option {
	options := []option{}
	for _, p := range s.Providers {
		options = append(options, option{p.Name, p.Name})
	}
	return options
}

// A providerKey is one of a provider's two keys, as its page shows it: the viewer's own, or the shared one.
type providerKey struct {
	provider           string
	isShared, isStored bool
	// isUnused is set for a shared key that is left over at a provider which takes each user's own.
	isUnused bool
	// state says whether there is such a key, and whether it is used. tone is its colour.
	state, tone string
}

func keyName(isShared bool) string { return pick(isShared, "the shared key", "your key") }

// keysOf returns the viewer's key, and the shared one unless the provider neither takes nor has one.
func keysOf(p chat.ProviderSetting) []providerKey {
	own := providerKey{provider: p.Name, isStored: p.OwnKey, state: pick(p.OwnKey, "Stored", "None"), tone: pick(p.OwnKey, "good", "plain")}
	shared := providerKey{provider: p.Name, isShared: true, isStored: p.SharedKey, state: "None", tone: "plain"}
	switch {
	case p.PerUser && !p.SharedKey:
		return []providerKey{own}
	case p.PerUser:
		shared.state, shared.isUnused = "Stored, but not used", true
	case p.SharedKey:
		shared.state, shared.tone = "Stored", "good"
	case p.KeyInFile:
		shared.state, shared.tone = "In the configuration file", "good"
	}
	return []providerKey{own, shared}
}

func (k providerKey) id() string { return pick(k.isShared, "shared-key-", "own-key-") + k.provider }

// path is where the key's forms go. It says which key they are for, so that no field has to.
func (k providerKey) path(pairs ...string) string {
	return link(at("settings", "providers", k.provider, "key"), append(pairs, "shared", pick(k.isShared, "on", ""))...)
}
