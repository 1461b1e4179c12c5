package daemon_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/access/sso"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

func TestTeamOptionsAreChecked(t *testing.T) {
	t.Parallel()
	for says, team := range map[string]daemon.Team{
		"without a path":     {PublicURL: "https://example.com/patchbay"},
		"go together":        {TLSCert: "cert.pem"},
		"in PEM":             {TLSCert: "missing.pem", TLSKey: "missing.key"},
		"needs --public-url": {OIDC: sso.Settings{Issuer: "https://127.0.0.1"}},
		"must be a URL such": {Database: "mysql://me:hunter2@127.0.0.1/x"},
		"at least 24":        {AdminToken: "hunter2"},
	} {
		_, err := daemon.Start(t.Context(), daemon.Options{Home: daemon.Home(t.TempDir()), Listen: "127.0.0.1:0", Team: team})
		if text := fmt.Sprint(err); !strings.Contains(text, says) || strings.Contains(text, "hunter2") {
			t.Errorf("got %s, want %q", text, says)
		}
	}
}

func TestThePublicURLPassesTheGuard(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}", func(o *daemon.Options) { o.PublicURL = "https://Patchbay.test:443/" })
	for _, c := range []struct {
		host, origin string
		status       int
	}{{"patchbay.test", "https://patchbay.test", 200}, {"localhost", "https://patchbay.test", 200}, {"other.test", "", 403},
		{"patchbay.test", "https://other.test", 403}} {
		status, _ := d.Do(http.MethodGet, api.Prefix+"/me", "", "Host", c.host, "Origin", c.origin)
		equal(t, status, c.status)
	}
	equal(t, d.Status().URL, "https://patchbay.test")
}

func TestTLS(t *testing.T) {
	t.Parallel()
	lender := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1
	lender.Close()
	pair, file := lender.TLS.Certificates[0], filepath.Join(t.TempDir(), "both.pem")
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	if err := errors.Join(err, os.WriteFile(file, text, 0o600)); err != nil {
		t.Fatal(err)
	}
	d := daemontest.Start(t, "{}", func(o *daemon.Options) { o.TLSCert, o.TLSKey = file, file })
	for range 2 { // The second time, a renewal has gone wrong.
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, d.PublicURL()+"/healthz", nil)
		req.Close = true
		resp, err := lender.Client().Do(req)
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
		equal(t, resp.StatusCode == http.StatusOK && resp.TLS.Version == tls.VersionTLS13, true)
		touch(t, file)
	}
	host, _, _ := net.SplitHostPort(strings.TrimPrefix(d.URL(), "http://"))
	equal(t, host, "127.0.0.1")
}

func TestEachUserHasARateLimit(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}", func(o *daemon.Options) { o.RateLimit = 1 })
	d.As("alice", store.RoleMember, store.Scope{}).API("GET /me", "", nil)
	for _, path := range []string{"/mcp", api.Prefix + "/tokens"} {
		resp, err := d.As("alice", store.RoleMember, store.Scope{}).Open(t.Context(), http.MethodPost, path, "{}")
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
		wait, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
		equal(t, resp.StatusCode, http.StatusTooManyRequests)
		equal(t, wait > 0 && wait <= 60, true)
	}
	d.API("GET /me", "", nil)
}

func TestMetricsNameNoToolOrUser(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{}.Entry()))
	m := teammate(d, "alice").Legacy("/mcp")
	m.Report("s__do", fake.Do{})
	m.Report("s__do", fake.Do{})
	m.Call("invented", "{}")
	var text string
	daemontest.Eventually(t, "the calls are counted", func() bool {
		_, text = d.Do(http.MethodGet, "/metrics", "")
		return strings.Contains(text, `outcome="error"`)
	})
	contains(t, text, `patchbay_calls_total{method="tools/call",outcome="ok",server="s"} 2`, `patchbay_call_duration_seconds_count{server="s"} 2`,
		`patchbay_servers{health="healthy"} 1`, "patchbay_sessions 1", "patchbay_database_up 1", "go_goroutines")
	equal(t, strings.Contains(text, "invented") || strings.Contains(text, "alice"), false)
	status, _ := m.Do(http.MethodGet, "/metrics", "")
	equal(t, status, http.StatusForbidden)
}

func TestATraceGoesFromClientToServer(t *testing.T) {
	exported := make(chan string, 100)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		exported <- r.URL.Path + " " + r.Header.Get("Api-Key") + " " + string(body)
	}))
	t.Cleanup(collector.Close)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "api-key=a%20b")
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{}.Entry()))
	const trace, parent = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	for _, inHeader := range []bool{false, true} {
		params, header := wire.Split(wire.Raw(`{"name":"s__do","arguments":{"unsaid":1}}`)), []string{"traceparent", "00-" + trace + "-" + parent + "-01"}
		if !inHeader {
			params, header = params.WithMeta(wire.Object{wire.Field(header[0], wire.Quote(header[1]))}), nil
		}
		response, err := d.Modern("/mcp").Exchange(t.Context(), wire.CallTool, params, header...)
		if err != nil {
			t.Fatal(err)
		}
		passed := strings.Split(wire.String(wire.Get(wire.Raw(wire.ResultText(response.Result)), "params", "_meta", "traceparent")), "-")
		if len(passed) != 4 || passed[1] != trace || passed[2] == parent {
			t.Fatalf("the server got %q", passed)
		}
		span := strings.ToLower(<-exported)
		contains(t, span, "/v1/traces a b ", `"traceid":"`+trace+`"`, `"spanid":"`+passed[2]+`"`, `"parentspanid":"`+parent+`"`,
			`"name":"tools/call do"`, `"mcp.method.name"`, `"gen_ai.tool.name"`, `"execute_tool"`)
		equal(t, strings.Contains(span, "unsaid"), false)
	}
	d.Modern("/mcp").Call("s__do", `{"error":{"code":-32050,"message":"no"}}`)
	contains(t, <-exported, `"rpc.response.status_code"`, `"error.type"`, `"-32050"`)
}
