//go:build e2e

package e2e

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	sdk "github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/patchbay/patchbay/internal/access/sso/ssotest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

// employee returns someone whom the provider puts in some groups.
func employee(name string, groups ...string) *ssotest.Person {
	return &ssotest.Person{Subject: name, Email: name + "@example.com", Verified: true, Groups: groups}
}

// newLanding serves the loopback page to which a client has the browser sent back.
func newLanding(t *testing.T) (address string) {
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "You can close this page.") }))
	t.Cleanup(page.Close)
	return page.URL + "/done"
}

// allow opens a client's request, signs in with signIn, agrees, and returns where the browser ends up.
func (b *browser) allow(address, client, landing string, signIn func()) string {
	b.t.Helper()
	b.do(chromedp.Navigate(address))
	signIn()
	b.see("main", "Allow "+client+" to act as you?", "A program on this computer", landing)
	b.looks("consent")
	b.click("main", "Allow")
	b.until(`location.href.startsWith(%s)`, landing)
	return b.eval("location.href")
}

func signInWithGo(t *testing.T, b *browser, endpoint string, signIn func()) string {
	landing := newLanding(t)
	handler, err := sdk.NewAuthorizationCodeHandler(&sdk.AuthorizationCodeHandlerConfig{
		RedirectURL: landing,
		DynamicClientRegistrationConfig: &sdk.DynamicClientRegistrationConfig{
			Metadata: &oauthex.ClientRegistrationMetadata{ClientName: "go", RedirectURIs: []string{landing}},
		},
		AuthorizationCodeFetcher: func(_ context.Context, args *sdk.AuthorizationArgs) (*sdk.AuthorizationResult, error) {
			back, err := url.Parse(b.allow(args.URL, "go", landing, signIn))
			if err != nil {
				return nil, err
			}
			return &sdk.AuthorizationResult{Code: back.Query().Get("code"), State: back.Query().Get("state"), Iss: back.Query().Get("iss")}, nil
		},
	})
	succeed(t, err)
	transport := &mcp.StreamableClientTransport{Endpoint: endpoint, OAuthHandler: handler}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "go"}, nil).Connect(t.Context(), transport, nil)
	succeed(t, err)
	defer session.Close()
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "get_authenticated_user"})
	succeed(t, err)
	return result.Content[0].(*mcp.TextContent).Text
}

func signInWithTypeScript(t *testing.T, b *browser, endpoint, era string) (results []string) {
	landing := newLanding(t)
	peer(t, "tsc") // The packages are installed.
	cmd := exec.CommandContext(t.Context(), need(t, "node"), "peers/signin.js", era, endpoint, landing, "get_authenticated_user")
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	succeed(t, errors.Join(inErr, outErr, cmd.Start()))
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if !strings.HasPrefix(lines.Text(), "http") {
			results = append(results, lines.Text())
			continue
		}
		fmt.Fprintln(stdin, b.allow(lines.Text(), "typescript-"+era, landing, func() {}))
		stdin.Close()
	}
	if err := cmd.Wait(); err != nil || len(results) != 2 {
		t.Fatalf("the %s client gave %v and ended with %v: %s", era, results, err, &stderr)
	}
	return results
}

// Each step of a sign-in goes to another replica.
func TestOfficialClientsSignInThroughTheProvider(t *testing.T) {
	database, company := startPostgres(t).URL, ssotest.New(t)
	one, other := newReplica(t, database, "{}"), newReplica(t, database, "{}")
	front := roundRobin(t, one, other)
	join([]*site{one, other}, "--public-url", front.Base, "--oidc-issuer", company.URL, "--oidc-client-id", "patchbay")
	company.AtKeyboard.Store(employee("ada"))
	b := newBrowser(t, &site{Client: front})

	me := signInWithGo(t, b, front.Base+"/mcp", func() { b.click("main", "Sign in with your company account") })
	contains(t, me, "ada@example.com", `"agent":true`)
	for _, era := range []string{"legacy", "modern"} {
		for _, result := range signInWithTypeScript(t, b, front.Base+"/mcp", era) {
			contains(t, result, "ada@example.com", `"agent":true`)
		}
	}

	b.visit("/settings/tokens")
	b.see("#clients", "go", "typescript-legacy", "typescript-modern")
	b.looks("clients")
	b.agree("#clients", "Sign out")
	b.see("#clients", "2 clients")
	contains(t, one.run("tokens", "list", "--client", "typescript-modern"), "ada@example.com", "signed in")
	other.run("tokens", "revoke", "--client", "typescript-modern")
	b.see("#clients", "1 client")
}

func TestAClientSignsInWithoutAProvider(t *testing.T) {
	s := newSite(t, "{}").serve()
	b := newBrowser(t, s)
	me := signInWithGo(t, b, s.Base+"/mcp", func() {
		b.fill("token", s.Token)
		b.click("main form", "Sign in")
	})
	contains(t, me, `"name":"admin"`, `"agent":true`)

	// So does another Patchbay, which links this one.
	s.run(append([]string{"servers", "add", "jira", "--"}, fake.Script{}.Command()...)...)
	laptop := newSite(t, "{}").serve()
	inBrowser(t, laptop.command("link", "--no-browser", s.Base), func(address string) {
		b.do(chromedp.Navigate(address))
		b.click("main", "Allow")
	})
	laptop.Await("team", catalog.Ready)
	contains(t, laptop.run("tools", "call", "jira__do", "text=linked"), "linked")

	// The laptop's dashboard can undo that, and do it again.
	b.base = laptop.Base
	b.do(chromedp.Navigate(laptop.Base + "/settings/team"))
	b.fill("token", laptop.Token)
	b.click("main form", "Sign in")
	b.awaitLive("/settings/team")
	b.see("#links", s.Base, "1 tool")
	b.looks("linked")
	b.agree("#links", "Unlink")
	b.click("#links", "Link a team's Patchbay")
	b.submit("Link", "url", s.Base)
	b.eval("window.open = () => null") // The sign-in then stays in this tab.
	b.click("#links", "Sign in")
	b.see("main", "to act as you?")
	b.click("main", "Allow")
	laptop.Await("team", catalog.Ready)
}

// inBrowser runs a command, which must succeed, and gives open each address that
// it prints on a line of its own. It returns all that the command printed.
func inBrowser(t *testing.T, cmd *exec.Cmd, open func(address string)) string {
	t.Helper()
	output, err := cmd.StdoutPipe()
	cmd.Stderr, cmd.Env = cmd.Stdout, append(cmd.Env, "DISPLAY=", "WAYLAND_DISPLAY=")
	succeed(t, errors.Join(err, cmd.Start()))
	defer cmd.Process.Kill() //nolint:errcheck // It has ended, unless the test is failing.
	var printed strings.Builder
	for lines := bufio.NewScanner(output); lines.Scan(); {
		printed.WriteString(lines.Text() + "\n")
		if line := strings.TrimSpace(lines.Text()); strings.HasPrefix(line, "http://127.0.0.1:") {
			open(line)
		}
	}
	if err := cmd.Wait(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, &printed)
	}
	return printed.String()
}
