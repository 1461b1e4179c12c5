package daemon_test

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

// An oauthClient takes an MCP client's steps one by one, with a person at a browser.
type oauthClient struct {
	t        *testing.T
	base, id string
	person   daemontest.Client
	verifier string
}

const returnAddress = "http://127.0.0.1:4321/done"

type tokenAnswer struct {
	Access  string `json:"access_token"`
	Refresh string `json:"refresh_token"`
	Error   string `json:"error"`
}

func registerClient(t *testing.T, d *daemontest.Daemon, person daemontest.Client) *oauthClient {
	_, text := daemontest.Client{T: t, Base: d.Base}.Do(http.MethodPost, "/oauth/register",
		`{"client_name": "<b>Editor</b>", "redirect_uris": ["http://127.0.0.1/done"]}`)
	return &oauthClient{t: t, base: d.Base, id: wire.String(wire.Get(wire.Raw(text), "client_id")), person: person, verifier: oauth2.GenerateVerifier()}
}

// authorizePath returns where the browser is sent. changes are pairs of a parameter and its value.
func (c *oauthClient) authorizePath(changes ...string) string {
	query := url.Values{
		"client_id": {c.id}, "redirect_uri": {returnAddress}, "response_type": {"code"}, "state": {"a b"}, "resource": {c.base + "/mcp"},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(c.verifier)}, "code_challenge_method": {"S256"},
	}
	for i := 0; i < len(changes); i += 2 {
		query.Set(changes[i], changes[i+1])
	}
	return "/oauth/authorize?" + query.Encode()
}

// consent submits the consent form, and returns what the client is sent. That is nil if the browser stays.
func (c *oauthClient) consent(decision string, changes ...string) url.Values {
	req, _ := http.NewRequestWithContext(c.t.Context(), http.MethodPost, c.base+c.authorizePath(changes...), strings.NewReader("decision="+decision))
	req.Header = http.Header{"Authorization": {"Bearer " + c.person.Token}, "Content-Type": {"application/x-www-form-urlencoded"}}
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		c.t.Fatal(err)
	}
	defer resp.Body.Close()
	if back, err := resp.Location(); err == nil {
		return back.Query()
	}
	return nil
}

func (c *oauthClient) post(path string, form url.Values) (answer tokenAnswer) {
	form.Set("client_id", c.id)
	_, text := daemontest.Client{T: c.t, Base: c.base}.Do(http.MethodPost, path, form.Encode(), "Content-Type", "application/x-www-form-urlencoded")
	_ = json.Unmarshal([]byte(text), &answer) // A revocation has no body.
	return answer
}

func (c *oauthClient) exchange(code string, changes ...string) tokenAnswer {
	form := url.Values{"grant_type": {"authorization_code"}, "code": {code}, "redirect_uri": {returnAddress}, "code_verifier": {c.verifier}}
	for i := 0; i < len(changes); i += 2 {
		form.Set(changes[i], changes[i+1])
	}
	return c.post("/oauth/token", form)
}

func (c *oauthClient) refresh(token string) tokenAnswer {
	return c.post("/oauth/token", url.Values{"grant_type": {"refresh_token"}, "refresh_token": {token}})
}

func (c *oauthClient) signIn(changes ...string) tokenAnswer {
	return c.exchange(c.consent("allow", changes...).Get("code"))
}

func (c *oauthClient) holding(answer tokenAnswer) daemontest.Client {
	return daemontest.Client{T: c.t, Base: c.base, Token: answer.Access}
}

func (c *oauthClient) isLetIn(answer tokenAnswer) bool {
	status, _ := c.holding(answer).Do(http.MethodGet, api.Prefix+"/me", "")
	return status == http.StatusOK
}

func TestAClientsSessionOutlastsARefreshAndEndsWithAReplay(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{}.Entry()))
	c := registerClient(t, d, d.Client)
	_, page := d.Do(http.MethodGet, c.authorizePath(), "")
	contains(t, page, "Allow &lt;b&gt;Editor&lt;/b&gt; to act as you?", returnAddress)

	first := c.signIn()
	m := c.holding(first).Legacy("/mcp")
	m.Report("s__do", fake.Do{})
	status, _ := c.holding(first).Do(http.MethodGet, api.Prefix+"/users", "")
	equal(t, status, http.StatusForbidden) // It is an agent's, though an admin agreed.

	second := c.refresh(first.Refresh)
	equal(t, second.Refresh != first.Refresh && second.Access != first.Access, true)
	same := &daemontest.MCP{Client: c.holding(second), Route: "/mcp", Session: m.Session}
	same.Report("s__do", fake.Do{})

	equal(t, c.refresh(first.Refresh).Error, "invalid_grant")
	equal(t, c.refresh(second.Refresh).Error, "invalid_grant")
	equal(t, c.isLetIn(second), false)
}

func TestAClientsMistakesGetNoToken(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	c := registerClient(t, d, teammate(d, "bob"))
	declined := c.consent("deny")
	equal(t, []string{declined.Get("error"), declined.Get("state"), declined.Get("iss")}, []string{"access_denied", "a b", d.Base})
	for change, want := range map[[2]string]string{
		{"code_challenge", ""}: "invalid_request", {"code_challenge_method", "plain"}: "invalid_request",
		{"response_type", "token"}: "unsupported_response_type", {"response_type", ""}: "invalid_request",
		{"resource", d.Base + "/mcp#x"}: "invalid_target", {"resource", d.Base + "/api/v1"}: "invalid_target",
		{"resource", "https://other.test/mcp"}: "invalid_target", {"resource", d.Base + "0/mcp"}: "invalid_target",
	} {
		equal(t, c.consent("allow", change[:]...).Get("error"), want)
	}
	equal(t, c.consent("allow", "redirect_uri", "https://other.test/done"), nil)
	equal(t, c.consent("allow", "redirect_uri", "http://localhost:4321/done"), nil) // Only the port may differ.
	equal(t, c.consent("allow", "client_id", "cli_unknown"), nil)

	code := c.consent("allow").Get("code")
	equal(t, c.exchange(code, "code_verifier", oauth2.GenerateVerifier()).Error, "invalid_grant")
	equal(t, c.exchange(code, "redirect_uri", "http://127.0.0.1:1/done").Error, "invalid_grant")
	equal(t, c.exchange(code, "resource", "https://other.test/mcp").Error, "invalid_target")
	equal(t, c.refresh(code).Error, "invalid_grant")
	other := registerClient(t, d, c.person)
	other.verifier = c.verifier
	equal(t, other.exchange(code).Error, "invalid_grant")
	issued := c.exchange(code)
	equal(t, c.isLetIn(issued), true)
	equal(t, c.isLetIn(tokenAnswer{Access: issued.Refresh}), false)

	// Whoever has only seen the code cannot end the sign-in with it. A second use with the verifier does.
	equal(t, c.exchange(code, "code_verifier", oauth2.GenerateVerifier()).Error, "invalid_grant")
	equal(t, c.refresh(code+".x").Error, "invalid_grant")
	c.post("/oauth/revoke", url.Values{"token": {code}})
	equal(t, other.post("/oauth/revoke", url.Values{"token": {issued.Refresh}}).Error, "invalid_grant")
	equal(t, c.isLetIn(issued), true)
	equal(t, c.exchange(code).Error, "invalid_grant")
	equal(t, c.isLetIn(issued), false)

	c.person = d.As("bob", "", store.Scope{Agent: true})
	equal(t, c.consent("allow"), nil)
}

func TestRegistrationIsBounded(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	register := func(uris string) int {
		status, _ := daemontest.Client{T: t, Base: d.Base}.Do(http.MethodPost, "/oauth/register", `{"redirect_uris": [`+uris+`]}`)
		return status
	}
	for _, uris := range []string{
		"", `"http://example.test/cb"`, `"javascript:alert(1)"`, `"https://a.test/#x"`, `"https://ex\u0430mple.test/"`, `"/relative"`,
		strings.Repeat(`"https://a.test/",`, 10) + `"https://a.test/"`, `"https://a.test/` + strings.Repeat("x", 20_000) + `"`,
	} {
		equal(t, register(uris), http.StatusBadRequest)
	}
	equal(t, register(`"cursor://anysphere.cursor-mcp/oauth/callback"`), http.StatusCreated)
	daemontest.Eventually(t, "a flood is refused", func() bool { return register(`"https://a.test/"`) == http.StatusTooManyRequests })
}

func TestAClientsTokenIsForItsResourceAndCanBeRevoked(t *testing.T) {
	t.Parallel()
	entry := fake.Script{}.Entry()
	d := daemontest.Start(t, `{"profiles": {"p": {"servers": ["b"]}}, `+daemontest.Servers("a", entry, "b", entry)[1:])
	bob := teammate(d, "bob")
	c := registerClient(t, d, bob)
	forServer, forProfile := c.signIn("resource", d.Base+"/mcp/servers/a"), c.signIn("resource", d.Base+"/mcp/profiles/p/all")
	equal(t, c.holding(forServer).Modern("/mcp/servers/a").Tools(""), []string{"do"})
	equal(t, c.holding(forServer).Modern("/mcp").Tools("b__"), []string{})
	equal(t, c.holding(forProfile).Modern("/mcp").Tools("a__"), []string{})

	c.post("/oauth/revoke", url.Values{"token": {forProfile.Refresh}})
	equal(t, c.isLetIn(forProfile), false)
	var list api.TokenList
	bob.API("GET /tokens", "", &list)
	equal(t, []any{len(list.Tokens), list.Tokens[1].Name, list.Tokens[1].ClientID}, []any{2, "<b>Editor</b>", c.id})

	c.person = teammate(d, "eve")
	eves := c.signIn()
	bob.API("DELETE /tokens?client="+url.QueryEscape("<b>Editor</b>"), "", nil)
	equal(t, []bool{c.isLetIn(forServer), c.isLetIn(eves)}, []bool{false, true})
	d.API("POST /users/eve/disable", "", nil)
	equal(t, []any{c.isLetIn(eves), c.refresh(eves.Refresh).Error}, []any{false, "invalid_grant"})
}

func TestAClientMayLeaveOutOrRespellWhatOAuthAllows(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	c := registerClient(t, d, d.Client)
	code := c.consent("allow", "resource", strings.Replace(d.Base, "http", "HTTP", 1)+"/mcp/").Get("code")
	issued := c.post("/oauth/token", url.Values{"grant_type": {"authorization_code"}, "code": {code}, "code_verifier": {c.verifier}, "resource": {""}})
	equal(t, c.isLetIn(issued), true)

	refreshFor := func(token tokenAnswer, resource string) tokenAnswer {
		return c.post("/oauth/token", url.Values{"grant_type": {"refresh_token"}, "refresh_token": {token.Refresh}, "resource": {resource}})
	}
	equal(t, c.isLetIn(refreshFor(issued, d.Base)), true)
	narrow := c.signIn("resource", d.Base+"/mcp/servers/a?project=/tmp")
	equal(t, refreshFor(narrow, d.Base+"/mcp").Error, "invalid_target")
	equal(t, c.isLetIn(refreshFor(narrow, d.Base+"/mcp/servers/a")), true)
}

// The official Go client, for one, discards metadata that names any other address.
func TestTheMetadataNamesExactlyTheAddressThatWasAskedFor(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	stranger := daemontest.Client{T: t, Base: d.Base}
	for _, route := range []string{"/mcp", "/mcp/servers/a", "/mcp/lean?max_tools=40"} {
		resp, err := stranger.Open(t.Context(), http.MethodPost, route, "{}")
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
		challenges, err := oauthex.ParseWWWAuthenticate(resp.Header.Values("WWW-Authenticate"))
		if err == nil {
			_, err = oauthex.GetProtectedResourceMetadata(t.Context(), challenges[0].Params["resource_metadata"], d.Base+route, nil)
		}
		if err != nil {
			t.Errorf("%s: %v", route, err)
		}
	}
}

func TestAMistakeLeadsToAWebsiteOnlyByAClick(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	_, text := d.Do(http.MethodPost, "/oauth/register", `{"redirect_uris": ["https://site.test/done"]}`)
	c := &oauthClient{t: t, base: d.Base, id: wire.String(wire.Get(wire.Raw(text), "client_id"))}
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, d.Base+c.authorizePath("redirect_uri", "", "code_challenge", ""), nil)
	req.Header.Set("Authorization", "Bearer "+d.Token)
	resp, err := http.DefaultTransport.RoundTrip(req) // It follows no redirect.
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	page, _ := io.ReadAll(resp.Body)
	equal(t, resp.StatusCode, http.StatusBadRequest)
	contains(t, string(page), "PKCE is required", `href="https://site.test/done?error=invalid_request`)
}

func TestAClientWithASecretNeedsIt(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	_, text := d.Do(http.MethodPost, "/oauth/register", `{"redirect_uris": ["`+returnAddress+`"], "token_endpoint_auth_method": "client_secret_basic"}`)
	c := &oauthClient{t: t, base: d.Base, id: wire.String(wire.Get(wire.Raw(text), "client_id")), person: d.Client, verifier: oauth2.GenerateVerifier()}
	code := c.consent("allow").Get("code")
	equal(t, c.exchange(code).Error, "invalid_client")

	client := oauth2.Config{ClientID: c.id, ClientSecret: "wrong"}
	client.Endpoint = oauth2.Endpoint{TokenURL: d.Base + "/oauth/token", AuthStyle: oauth2.AuthStyleInHeader}
	_, err := client.Exchange(t.Context(), code, oauth2.VerifierOption(c.verifier))
	refusal, isRefusal := errors.AsType[*oauth2.RetrieveError](err)
	if !isRefusal || !strings.HasPrefix(refusal.Response.Header.Get("WWW-Authenticate"), "Basic") {
		t.Errorf("a wrong secret gave %v", err)
	}
	client.ClientSecret = wire.String(wire.Get(wire.Raw(text), "client_secret"))
	if _, err := client.Exchange(t.Context(), code, oauth2.VerifierOption(c.verifier)); err != nil {
		t.Error(err)
	}
}
