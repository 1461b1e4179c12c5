package sandbox

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http/httpproxy"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A testProxy resolves every name to loopback, where the test's servers are.
type testProxy struct {
	url     *url.URL
	logFile string
	lookups atomic.Int64
}

func startProxy(t *testing.T, parent httpproxy.Config, allow ...string) *testProxy {
	listener := must(listenForProxy())
	tp := &testProxy{url: &url.URL{Scheme: "http", Host: listener.Addr().String()}, logFile: filepath.Join(t.TempDir(), "log")}
	p := must(newProxy(Egress{Allow: allow, Setting: "the list", LogFile: tp.logFile}, parent))
	p.resolve = func(context.Context, string, string) ([]netip.Addr, error) {
		tp.lookups.Add(1)
		return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
	}
	go p.serve(listener)
	t.Cleanup(func() {
		listener.Close()
		p.log.(io.Closer).Close()
	})
	return tp
}

// get returns the body of the answer, or the error.
func (tp *testProxy) get(address string) string {
	transport := &http.Transport{Proxy: http.ProxyURL(tp.url), TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	defer transport.CloseIdleConnections()
	response, err := (&http.Client{Transport: transport}).Get(address)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	return string(must(io.ReadAll(response.Body)))
}

// echoServer answers with the host and the path that it was asked for. It returns its port.
func echoServer(t *testing.T, start func(http.Handler) *httptest.Server) string {
	server := start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Host, r.RequestURI) }))
	t.Cleanup(server.Close)
	return fmt.Sprint(server.Listener.Addr().(*net.TCPAddr).Port)
}

func TestProxy(t *testing.T) {
	plain, secure, other := echoServer(t, httptest.NewServer), echoServer(t, httptest.NewTLSServer), echoServer(t, httptest.NewServer)
	p := startProxy(t, httpproxy.Config{}, "api.test", "*.cdn.test", "127.0.0.1:"+plain, "127.0.0.1:"+secure)
	for address, want := range map[string]string{
		"http://api.test:" + plain + "/a?b;c": "api.test:" + plain + "/a?b;c",
		"https://x.cdn.test:" + secure + "/":  "x.cdn.test:" + secure + "/",
		// The name is listed, but the private address that it leads to is not.
		"http://api.test:" + other: `it is at the private address 127.0.0.1: to allow it, add "127.0.0.1:` + other + `" to the list`,
	} {
		if got := p.get(address); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", address, got, want)
		}
	}

	before := p.lookups.Load()
	for range 3 {
		if got := p.get("https://secret.evil.test:" + secure); !strings.Contains(got, "Forbidden") {
			t.Errorf("an unlisted host: %q", got)
		}
	}
	if p.lookups.Load() != before {
		t.Error("an unlisted name was looked up, so DNS could carry data out")
	}
	if log := string(must(os.ReadFile(p.logFile))); strings.Count(log, "secret.evil.test") != 1 || !strings.Contains(log, "private address") {
		t.Errorf("the log must have each refusal once:\n%s", log)
	}
}

func TestProxyGoesThroughTheDaemonsOwn(t *testing.T) {
	port := echoServer(t, httptest.NewTLSServer)
	parent := startProxy(t, httpproxy.Config{}, "api.test", "127.0.0.1:"+port)
	p := startProxy(t, httpproxy.Config{HTTPSProxy: parent.url.String()}, "*.test", "127.0.0.1:"+port)
	if got := p.get("https://api.test:" + port + "/"); got != "api.test:"+port+"/" || parent.lookups.Load() != 1 {
		t.Errorf("got %q, with %d requests to the parent", got, parent.lookups.Load())
	}
	if got := p.get("https://other.test:" + port); !strings.Contains(got, "Bad Gateway") {
		t.Errorf("what the parent refuses: %q", got)
	}
}
