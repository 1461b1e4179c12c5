package config

import (
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// OAuth adjusts how users sign in to a server. Most servers need none of it.
type OAuth struct {
	// ClientID and ClientSecret are those of a client that was registered by
	// hand. With Issuer they go to no other authorization server.
	ClientID     Text   `json:"clientId,omitempty"`
	ClientSecret Text   `json:"clientSecret,omitempty"`
	Issuer       string `json:"issuer,omitempty"`
	// ClientMetadataURL is the public address of a client ID metadata document.
	ClientMetadataURL string `json:"clientMetadataUrl,omitempty"`
	// Scopes are asked for in place of those that the server suggests.
	Scopes Words `json:"scopes,omitempty"`

	// The rest are for providers that depart from the specification, such as
	// Microsoft Entra ID and Amazon Cognito.

	// AssumePKCE goes on with a provider whose metadata does not mention PKCE.
	AssumePKCE Switch `json:"assumePkce,omitzero"`
	// Resource is what tokens are asked for, if that is not the server's URL.
	Resource string `json:"resource,omitempty"`
	// OmitResource leaves the resource parameter out of requests to the provider.
	OmitResource Switch `json:"omitResource,omitzero"`
	// AuthorizationServer is the issuer to use in place of the one that the server names.
	AuthorizationServer string `json:"authorizationServer,omitempty"`
}

// UnmarshalJSON ignores a boolean, which is another client's switch.
func (o *OAuth) UnmarshalJSON(data []byte) error {
	if kind := jsontext.Value(data).Kind(); kind == 't' || kind == 'f' {
		return nil
	}
	type plain OAuth
	return json.Unmarshal(data, (*plain)(o))
}

// Words are a list that may also be written as one string with spaces.
type Words []string

// UnmarshalJSON reads an array of strings, or one string.
func (w *Words) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) != nil {
		return json.Unmarshal(data, (*[]string)(w))
	}
	*w = strings.Fields(text)
	return nil
}
