package authserver

import (
	"net/http"
	"strings"

	"github.com/zitadel/oidc/v3/pkg/oidc"

	"github.com/patchbay/patchbay/internal/access/auth"
)

// This file leads a client that has only Patchbay's URL to the endpoints at which it signs in.

// IssuerOf returns Patchbay's address as the sender of a request knows it. A client
// compares it with the one that it was given, to which localhost is not 127.0.0.1.
func (s *Server) IssuerOf(r *http.Request) string {
	switch {
	case s.PublicURL != "":
		return s.PublicURL
	case r.TLS != nil:
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

// quotesEscaper makes an address fit between the quotes of a header.
var quotesEscaper = strings.NewReplacer(`"`, "%22", `\`, "%5C")

// Challenge returns the WWW-Authenticate header that leads a client here. The metadata that it names
// must describe exactly the address that the client asked for, with any query (RFC 9728, section 3.3).
func (s *Server) Challenge(r *http.Request) string {
	address := s.IssuerOf(r) + resourceMetadataPath
	if auth.IsMCPRoute(r.URL.Path) {
		address += r.URL.RequestURI()
	}
	challenge := `Bearer realm="patchbay", resource_metadata="` + quotesEscaper.Replace(address) + `"`
	if scheme, _, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		challenge += `, error="invalid_token"`
	}
	return challenge
}

type resourceMetadata struct {
	Resource string   `json:"resource"`
	Name     string   `json:"resource_name"`
	Servers  []string `json:"authorization_servers"`
	Scopes   []string `json:"scopes_supported,omitempty"`
	Methods  []string `json:"bearer_methods_supported"`
}

func (s *Server) serveResourceMetadata(w http.ResponseWriter, r *http.Request) {
	issuer := s.IssuerOf(r)
	metadata := resourceMetadata{
		Resource: issuer + strings.TrimPrefix(r.URL.RequestURI(), resourceMetadataPath),
		Name:     "Patchbay",
		Servers:  []string{issuer},
		Methods:  []string{"header"},
	}
	if s.Provider != nil {
		metadata.Servers, metadata.Scopes = []string{s.Provider.Issuer}, s.Provider.Scopes
	}
	writeJSON(w, http.StatusOK, metadata)
}

var authMethods = []oidc.AuthMethod{oidc.AuthMethodNone, oidc.AuthMethodBasic, oidc.AuthMethodPost}

func (s *Server) serveServerMetadata(w http.ResponseWriter, r *http.Request) {
	issuer := s.IssuerOf(r)
	writeJSON(w, http.StatusOK, oidc.DiscoveryConfiguration{
		Issuer:                issuer,
		AuthorizationEndpoint: issuer + AuthorizePath,
		TokenEndpoint:         issuer + tokenPath,
		RegistrationEndpoint:  issuer + registerPath,
		RevocationEndpoint:    issuer + revokePath,

		ResponseTypesSupported:                 []string{string(oidc.ResponseTypeCode)},
		ResponseModesSupported:                 []string{string(oidc.ResponseModeQuery)},
		GrantTypesSupported:                    grantTypes,
		CodeChallengeMethodsSupported:          []oidc.CodeChallengeMethod{oidc.CodeChallengeMethodS256},
		TokenEndpointAuthMethodsSupported:      authMethods,
		RevocationEndpointAuthMethodsSupported: authMethods,

		ClientIDMetadataDocumentSupported:          true,
		AuthorizationResponseIssParameterSupported: true,
	})
}
