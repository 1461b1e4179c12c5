package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/chat/acp"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/surface/api"
)

func modelsCommand(a *app) *cobra.Command {
	return group("models", "Set up the language models that chats use",
		modelsAddCommand(a), modelsKeyCommand(a),
		a.command("list", "List the models and their providers", cobra.NoArgs, a.listModels),
		modelVerb(a, "enable", "Offer a model again"),
		modelVerb(a, "disable", "Stop offering a model"),
		modelVerb(a, "remove", "Remove a model"),
		a.command("approve PROVIDER", "Accept a provider as the configuration file now has it", cobra.ExactArgs(1),
			func(ctx context.Context, c *client, args []string) error {
				return c.post(ctx, path("/providers/%s/approve", args[0]), nil, nil)
			}),
	)
}

func (a *app) listModels(ctx context.Context, c *client, _ []string) error {
	var s chat.Settings
	if err := c.get(ctx, "/models", &s); err != nil {
		return err
	}
	state := func(problem string) cell {
		if problem != "" {
			return cell{text: problem, color: yellow}
		}
		return cell{text: "ready", color: green}
	}
	return a.show(s, func() {
		if len(s.Models)+len(s.Providers) == 0 {
			a.notef(`No models. Add one with "patchbay models add".`)
			return
		}
		var models, providers [][]any
		for _, m := range s.Models {
			if m.IsDefault {
				m.ID += " (default)"
			}
			harness := "-"
			if m.Harness != nil {
				harness = m.Harness.String()
			}
			models = append(models, []any{m.ID, m.Provider, m.Model, harness, state(cmp.Or(m.Problem, m.Warning))})
		}
		for _, p := range s.Providers {
			providers = append(providers, []any{p.Name, p.Type, cmp.Or(p.BaseURL, "-"), state(p.Problem)})
		}
		a.table([]string{"NAME", "PROVIDER", "MODEL", "HARNESS", "STATE"}, models)
		a.printf("\n")
		a.table([]string{"PROVIDER", "TYPE", "BASE URL", "STATE"}, providers)
	})
}

func modelsAddCommand(a *app) *cobra.Command {
	var (
		m       chat.ModelSpec
		p       chat.ProviderSpec
		harness string
	)
	cmd := a.command("add NAME", "Add or replace a model, and with --type its provider", cobra.ExactArgs(1),
		func(ctx context.Context, c *client, args []string) error {
			if p.Type == "" && (m.Provider == "" || p != chat.ProviderSpec{}) {
				return usagef("give --type anthropic or --type openai for a new provider, or --provider alone for one that exists")
			}
			m.Provider, m.Model = cmp.Or(m.Provider, args[0]), cmp.Or(m.Model, args[0])
			if strings.HasPrefix(strings.TrimSpace(harness), "{") {
				if err := json.Unmarshal([]byte(harness), &m.Harness); err != nil {
					return usagef("--harness: %v", err)
				}
			} else if harness != "" {
				m.Harness = &config.Harness{Name: harness}
			}
			// A model that would be refused must not leave its provider replaced.
			if err := config.Model(m).Check(); err != nil {
				return err
			}
			if p.Type != "" && m.Harness != nil {
				if err := m.Harness.CheckProvider(config.Provider(p)); err != nil {
					return err
				}
			}
			var before chat.Settings
			if err := c.get(ctx, "/models", &before); err != nil {
				return err
			}
			if p.Type != "" {
				if err := c.do(ctx, http.MethodPut, path("/providers/%s", m.Provider), p, nil); err != nil {
					return err
				}
				if slices.ContainsFunc(before.Providers, func(old chat.ProviderSetting) bool {
					return old.Name == m.Provider && (old.Type != p.Type || old.BaseURL != p.BaseURL)
				}) {
					a.notef("The provider %s had another type or address, so any keys that were stored for it are deleted.", m.Provider)
				}
			}
			if err := c.do(ctx, http.MethodPut, path("/models/%s", args[0]), m, nil); err != nil {
				return err
			}
			a.noteUnknownOrganizations(ctx, c, m.Organizations)
			return a.reportModel(ctx, c, args[0], before)
		})
	f := cmd.Flags()
	f.StringVar(&p.Type, "type", "", "the provider's `TYPE`: anthropic, or openai for any compatible server")
	f.StringVar(&p.BaseURL, "base-url", "", "the provider's `URL` (default: the vendor's own)")
	f.StringVar(&p.API, "api", "", "for the type openai, the `API`: responses or chat (default: responses at OpenAI, chat elsewhere)")
	f.BoolVar(&p.PerUser, "per-user", false, "make each user bring a key")
	f.StringVar(&m.Provider, "provider", "", "the provider's `NAME` (default: the model's)")
	f.StringVar(&m.Model, "model", "", "the provider's `NAME` for the model (default: the same)")
	f.StringVar(&m.DisplayName, "display-name", "", "the `NAME` to show")
	f.BoolVar(&m.Default, "default", false, "use it for chats that name no model")
	f.StringSliceVar(&m.Organizations, "org", nil, "offer it only to the members of an `ORGANIZATION`")
	f.IntVar(&m.ContextWindow, "context-window", 0, "its window in `TOKENS` (default 128000)")
	f.IntVar(&m.MaxOutputTokens, "max-output-tokens", 0, "the most `TOKENS` in one reply")
	f.StringVar(&harness, "harness", "",
		"the coding `AGENT` that takes the turns: claude-code, codex, opencode, or JSON with the command, args and env of any ACP agent")
	f.StringVar(&m.Effort, "effort", "", "how much it reasons, as a `LEVEL` such as low, medium or high (default: the model's own)")
	f.Float64Var(&m.InputPrice, "input-price", 0, "the `PRICE` of a million input tokens")
	f.Float64Var(&m.OutputPrice, "output-price", 0, "the `PRICE` of a million output tokens")
	f.Float64Var(&m.CacheReadPrice, "cache-read-price", 0, "the `PRICE` of a million tokens read from the cache")
	f.Float64Var(&m.CacheWritePrice, "cache-write-price", 0, "the `PRICE` of a million tokens written to the cache")
	return cmd
}

// reportModel says whether a model is new or has replaced one, and whether it is ready.
func (a *app) reportModel(ctx context.Context, c *client, id string, before chat.Settings) error {
	var s chat.Settings
	if err := c.get(ctx, "/models", &s); err != nil {
		return err
	}
	hasID := func(m chat.ModelSetting) bool { return m.ID == id }
	verb := "Added"
	if slices.ContainsFunc(before.Models, hasID) {
		verb = "Replaced"
	}
	i := slices.IndexFunc(s.Models, hasID)
	if i < 0 {
		return fmt.Errorf("the model %q was removed meanwhile", id)
	}
	return a.show(s.Models[i], func() {
		if problem := cmp.Or(s.Models[i].Problem, s.Models[i].Warning); problem != "" {
			a.notef("%s %s, but %s.", verb, id, problem)
		} else {
			a.notef(`%s %s. Try it with "patchbay chats new --model %[2]s PROMPT".`, verb, id)
		}
	})
}

// harnessFindings says, for doctor, whether the coding agent of each model that has one is installed.
func (c *client) harnessFindings(ctx context.Context) (findings []finding) {
	var s chat.Settings
	_ = c.get(ctx, "/models", &s) // A token that may not list the models gets no findings about them.
	for _, m := range s.Models {
		if m.Harness == nil || m.Disabled {
			continue
		}
		found := newFinding("model "+m.ID, catalog.Healthy, "Runs "+acp.Title(*m.Harness), "")
		if problem := cmp.Or(m.Warning, m.Problem); problem != "" {
			found = newFinding(found.Subject, catalog.Degraded, problem, "")
		}
		findings = append(findings, found)
	}
	return findings
}

// modelVerb returns the command that enables, disables or removes a model or a
// provider.
func modelVerb(a *app, verb, short string) *cobra.Command {
	var provider bool
	cmd := a.command(verb+" NAME", short, cobra.ExactArgs(1), func(ctx context.Context, c *client, args []string) error {
		route := path("/models/%s", args[0])
		if provider {
			route = path("/providers/%s", args[0])
		}
		if verb == "remove" {
			return c.delete(ctx, route)
		}
		var s chat.Settings
		if err := c.get(ctx, "/models", &s); err != nil {
			return err
		}
		for _, m := range s.Models {
			m.Disabled = verb == "disable"
			if !provider && m.ID == args[0] {
				return c.do(ctx, http.MethodPut, route, m.ModelSpec, nil)
			}
		}
		for _, p := range s.Providers {
			p.Disabled = verb == "disable"
			if provider && p.Name == args[0] {
				return c.do(ctx, http.MethodPut, route, p.ProviderSpec, nil)
			}
		}
		return fmt.Errorf(`there is no %q; see "patchbay models list"`, args[0])
	})
	cmd.Flags().BoolVar(&provider, "provider", false, "NAME is that of a provider, and this applies to all of its models")
	return cmd
}

func modelsKeyCommand(a *app) *cobra.Command {
	var shared, remove bool
	cmd := a.command("key PROVIDER", "Store an API key, typed in or read from standard input", cobra.ExactArgs(1),
		func(ctx context.Context, c *client, args []string) error {
			route := path("/providers/%s/key", args[0])
			if remove {
				return c.delete(ctx, route+fmt.Sprint("?shared=", shared))
			}
			key, err := a.readSecret("API key for " + args[0])
			if err != nil {
				return err
			}
			if err := c.do(ctx, http.MethodPut, route, api.ProviderKey{Key: key, Shared: shared}, nil); err != nil {
				return err
			}
			a.notef("Stored.")
			return nil
		})
	cmd.Flags().BoolVar(&shared, "shared", false, "for every user, not only you")
	cmd.Flags().BoolVar(&remove, "remove", false, "delete the stored key")
	return cmd
}
