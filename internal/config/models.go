package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A Provider is a service that runs language models.
type Provider struct {
	// Type is "anthropic", or "openai" for any compatible server.
	Type string `json:"type"`
	// API is "responses" or "chat", for the type "openai". If it is empty, the address decides.
	API     string `json:"api,omitempty"`
	BaseURL string `json:"baseURL,omitempty"`
	// APIKey is a key for everyone, usually as a ${VARIABLE}.
	APIKey string `json:"apiKey,omitempty"`
	// PerUser makes each user bring a key.
	PerUser  bool `json:"perUser,omitempty"`
	Disabled bool `json:"disabled,omitempty"`
}

// Check reports what is wrong with a provider.
func (p Provider) Check() error {
	if p.Type != "anthropic" && p.Type != "openai" {
		return fmt.Errorf(`the type %q must be "anthropic", or "openai" for any compatible server`, p.Type)
	}
	if p.API != "" && (p.Type != "openai" || p.API != "responses" && p.API != "chat") {
		return fmt.Errorf(`the api %q must be "responses" or "chat", and is only for the type "openai"`, p.API)
	}
	if p.BaseURL == "" || strings.Contains(p.BaseURL, "${") {
		return nil
	}
	u, err := url.Parse(p.BaseURL)
	if err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("the base URL must look like http://127.0.0.1:11434/v1, without a password or a query")
	}
	return nil
}

// A Model is one of a provider's models, as chats use it.
type Model struct {
	Provider        string `json:"provider"`
	Model           string `json:"model"`
	DisplayName     string `json:"displayName,omitempty"`
	Default         bool   `json:"default,omitempty"`
	Disabled        bool   `json:"disabled,omitempty"`
	ContextWindow   int    `json:"contextWindow,omitempty"`
	MaxOutputTokens int    `json:"maxOutputTokens,omitempty"`
	// Harness is the coding agent that takes the turns, or nil for Patchbay's own loop.
	Harness *Harness `json:"harness,omitempty"`
	// Effort is one of Efforts, or empty for the model's own default.
	Effort string `json:"effort,omitempty"`
	// Organizations limits the model to their members. One that is empty but not nil leaves nobody.
	Organizations []string `json:"organizations,omitzero"`
	// Prices are for a million tokens, in any one currency.
	InputPrice      float64 `json:"inputPrice,omitempty"`
	OutputPrice     float64 `json:"outputPrice,omitempty"`
	CacheReadPrice  float64 `json:"cacheReadPrice,omitempty"`
	CacheWritePrice float64 `json:"cacheWritePrice,omitempty"`
}

// Window returns the size of the model's context, in tokens.
func (m Model) Window() int { return cmp.Or(m.ContextWindow, 128_000) }

// Efforts say how much a model may reason, from the least. Each model takes only some of them.
var Efforts = []string{"none", "minimal", "low", "medium", "high", "xhigh", "max"}

// Check reports what is wrong with a model.
func (m Model) Check() error {
	switch {
	case m.Provider == "" || m.Model == "":
		return errors.New(`a model needs a "provider", and a "model" as that provider names it`)
	case min(m.ContextWindow, m.MaxOutputTokens) < 0 || min(m.InputPrice, m.OutputPrice, m.CacheReadPrice, m.CacheWritePrice) < 0:
		return errors.New("sizes and prices cannot be negative")
	case m.Effort != "" && !slices.Contains(Efforts, m.Effort):
		return fmt.Errorf("the effort %q must be one of %s", m.Effort, strings.Join(Efforts, ", "))
	case m.Harness != nil:
		return m.Harness.check()
	}
	return nil
}

// Chats holds the limits that a chat starts with. Zero is the default: 200
// steps a turn, and no limit on tokens or spend.
type Chats struct {
	MaxSteps  int64   `json:"maxSteps"`
	MaxTokens int64   `json:"maxTokens"`
	MaxSpend  float64 `json:"maxSpend"`
}

func (c *Config) checkModels(doc *document) error {
	if c.Chats.MaxSteps < 0 || c.Chats.MaxTokens < 0 || c.Chats.MaxSpend < 0 {
		return doc.errorAt("/chats", errors.New("a limit cannot be negative"))
	}
	return cmp.Or(checkEach(doc, "/providers", c.Providers), checkEach(doc, "/models", c.Models))
}

func checkEach[T interface{ Check() error }](doc *document, at jsontext.Pointer, entries map[string]T) error {
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if err := entries[name].Check(); err != nil {
			return doc.errorAt(at.AppendToken(name), err)
		}
	}
	return nil
}
