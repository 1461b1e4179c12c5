package llm

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
)

// The types of provider.
const (
	Anthropic = "anthropic"
	// OpenAI also stands for any compatible server.
	OpenAI = "openai"
)

// The APIs of a provider of the type OpenAI.
const (
	Responses       = "responses"
	ChatCompletions = "chat"
)

// A Provider is where requests go. Nothing is read from the environment.
type Provider struct {
	Type string
	// API is Responses, ChatCompletions, or empty to let the address decide.
	API string
	// BaseURL is empty for the vendor's own service.
	BaseURL string
	// Key is empty for a server that needs none.
	Key string
}

// Hosted reports whether requests go to a vendor, which is sure to want a key.
func (p Provider) Hosted() bool {
	return p.BaseURL == "" || p.isAt("api.anthropic.com") || p.isAt("api.openai.com")
}

// isAt reports whether the provider's host is a domain or lies under it, as a regional one does.
func (p Provider) isAt(domain string) bool {
	u, err := url.Parse(p.BaseURL)
	return err == nil && strings.HasSuffix("."+strings.ToLower(u.Hostname()), "."+domain)
}

// UsesResponses reports whether the provider is spoken to in OpenAI's Responses API.
func (p Provider) UsesResponses() bool {
	atOpenAI := p.BaseURL == "" || p.isAt("api.openai.com")
	return p.Type == OpenAI && (p.API == Responses || p.API == "" && atOpenAI)
}

// root returns the address that the API's routes start from, with a slash at its
// end. By each vendor's custom it includes /v1 for OpenAI, and not for Anthropic.
func (p Provider) root() string {
	base := strings.TrimRight(p.BaseURL, "/")
	if p.Type == Anthropic {
		return cmp.Or(strings.TrimSuffix(base, "/v1"), "https://api.anthropic.com") + "/"
	}
	return cmp.Or(base, "https://api.openai.com/v1") + "/"
}

// authorize adds the key to the header of a request.
func (p Provider) authorize(header http.Header) {
	switch {
	case p.Key == "":
	case p.Type == Anthropic:
		header.Set("X-Api-Key", p.Key)
	default:
		header.Set("Authorization", "Bearer "+p.Key)
	}
}

// withoutKey takes the key out of a provider's error, which may quote it.
func (p Provider) withoutKey(text string) string {
	if p.Key == "" {
		return text
	}
	return strings.ReplaceAll(text, p.Key, "[key]")
}
