package oauth

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
)

const (
	resourceMetadataPath = "/.well-known/oauth-protected-resource"
	maxMetadataBytes     = 1 << 20
)

// resourceRefusal matches the errors with which providers refuse the resource
// parameter. The AADSTS codes are those of Microsoft Entra ID.
var resourceRefusal = regexp.MustCompile(`invalid_target|invalid_resource|AADSTS(9010010|901002|500011)\b`)

// A discovery carries the SDK's requests during one sign-in, on one goroutine.
//
// The SDK keeps strictly to the specification and has no options for providers
// that do not. So a discovery applies the entry's settings to the metadata that
// the SDK reads and to the token request that it makes. Where a setting is
// missing, it notes why the SDK will refuse, so that the error can name it.
type discovery struct {
	base     http.RoundTripper
	settings config.OAuth
	server   *url.URL

	// issuer is the authorization server in the resource metadata that was accepted.
	issuer string
	// foreignResource is what resource metadata named in place of the server's URL.
	foreignResource string
	// foundProvider is set once an authorization server's metadata has been read.
	foundProvider bool
	// providerProblem says what is wrong with that metadata.
	providerProblem error
}

// metadata has the members that matter here of both kinds of document: a
// protected resource's (RFC 9728) and an authorization server's (RFC 8414).
type metadata struct {
	Resource             string   `json:"resource"`
	AuthorizationServers []string `json:"authorization_servers"`

	Issuer                string   `json:"issuer"`
	AuthorizationEndpoint string   `json:"authorization_endpoint"`
	ChallengeMethods      []string `json:"code_challenge_methods_supported"`
}

func (d *discovery) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Header.Get("Content-Type") == "application/x-www-form-urlencoded" {
		return d.sendTokenRequest(req)
	}
	resp, err := d.base.RoundTrip(req)
	if err != nil || req.Method != http.MethodGet || resp.StatusCode != http.StatusOK {
		return resp, err
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxMetadataBytes))
	resp.Body.Close()
	if err != nil {
		return nil, err
	}
	var m metadata
	_ = json.Unmarshal(body, &m) // The SDK reports a document that it cannot read.
	switch {
	case m.AuthorizationEndpoint != "":
		body = d.adjustProvider(m, wire.Split(body)).Raw()
	case m.Resource != "":
		body = d.adjustResource(m, wire.Split(body), req.URL).Raw()
	}
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return resp, nil
}

// adjustResource applies the settings to the resource metadata that was read from an address.
func (d *discovery) adjustResource(m metadata, document wire.Object, from *url.URL) wire.Object {
	// The SDK takes the document at the root to describe the whole origin.
	origin := d.server.Scheme + "://" + d.server.Host
	expected := d.server.String()
	if from.String() == origin+resourceMetadataPath && m.Resource != expected {
		expected = origin
	}
	if m.Resource != expected && m.Resource != d.settings.Resource {
		d.foreignResource = cmp.Or(d.foreignResource, m.Resource)
		return document
	}
	d.issuer = cmp.Or(d.settings.AuthorizationServer, cmp.Or(m.AuthorizationServers...))
	if d.settings.AuthorizationServer != "" {
		document = document.With("authorization_servers", wire.Array(wire.Quote(d.issuer)))
	}
	return document.With("resource", wire.Quote(expected))
}

// adjustProvider applies the settings to an authorization server's metadata.
func (d *discovery) adjustProvider(m metadata, document wire.Object) wire.Object {
	d.foundProvider = true
	switch {
	case d.issuer != "" && strings.TrimSuffix(m.Issuer, "/") != strings.TrimSuffix(d.issuer, "/"):
		d.providerProblem = fmt.Errorf(`the provider at %.200q calls itself %.200q; if it has several tenants, `+
			`put the address of yours in the entry as "oauth": {"authorizationServer": …}`, d.issuer, m.Issuer)
	case len(m.ChallengeMethods) > 0:
	case bool(d.settings.AssumePKCE):
		return document.With("code_challenge_methods_supported", wire.Array(wire.Quote("S256")))
	default:
		d.providerProblem = fmt.Errorf(`the provider %.200q does not say that it supports PKCE; if it does, `+
			`as Microsoft Entra ID and Amazon Cognito do, put "oauth": {"assumePkce": true} in the entry`, m.Issuer)
	}
	return document
}

// sendTokenRequest sends the request that trades a code for a token.
func (d *discovery) sendTokenRequest(req *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(req.Body)
	req.Body.Close()
	if err != nil {
		return nil, err
	}
	form, _ := url.ParseQuery(string(body)) // The SDK encoded it.
	d.setResource(form)
	adjusted, err := http.NewRequestWithContext(req.Context(), req.Method, req.URL.String(), strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	adjusted.Header = req.Header
	return d.base.RoundTrip(adjusted)
}

// setResource applies the settings to the parameters of an authorization or
// token request. It returns the resource that the token is for.
func (d *discovery) setResource(parameters url.Values) string {
	resource := cmp.Or(d.settings.Resource, parameters.Get("resource"))
	parameters.Set("resource", resource)
	if d.settings.OmitResource {
		parameters.Del("resource")
	}
	return resource
}

// problem returns why the metadata that was read cannot lead to a sign-in, or
// nil. Without this the SDK would pass over resource metadata that it refuses,
// and guess at addresses on the server's own origin.
func (d *discovery) problem() error {
	if d.foreignResource != "" && d.issuer == "" && !d.foundProvider {
		return fmt.Errorf(`the server asks for tokens for %.200q, which is not its own address; `+
			`if you trust it with those, put "oauth": {"resource": %.200[1]q} in the entry`, d.foreignResource)
	}
	return d.providerProblem
}

// explain adds to a failed sign-in the setting that would cure it, if there is one.
func (d *discovery) explain(err error) error {
	if problem := d.problem(); problem != nil {
		return problem
	}
	if resourceRefusal.MatchString(err.Error()) && !bool(d.settings.OmitResource) {
		return fmt.Errorf(`%w; the provider does not take the server's address as the resource, so put `+
			`"oauth": {"omitResource": true} in the entry, or give the provider's name for the server as "resource"`, err)
	}
	return err
}
