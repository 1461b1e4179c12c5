// Package daemontest runs a real daemon for a test, and talks to it as clients
// do. A package that starts fake stdio servers calls fake.Main in its TestMain,
// and one that starts workspaces calls workspacetest.Agent there.
package daemontest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/storetest"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

// Patience is how long a test waits for a condition before it fails.
const Patience = 45 * time.Second

// Eventually waits until a condition holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// A Daemon runs in the test's process. Its Client has the admin's token.
type Daemon struct {
	*daemon.Daemon
	Client
	Options daemon.Options
	stop    func()
}

// Start runs a daemon in a new home with this configuration, until the test
// ends. It returns once the daemon is ready.
func Start(t testing.TB, configuration string, adjust ...func(*daemon.Options)) *Daemon {
	t.Helper()
	d := &Daemon{Client: Client{T: t}, Options: daemon.Options{Home: daemon.Home(t.TempDir()), Listen: "127.0.0.1:0"}}
	d.WriteConfig(configuration)
	storetest.WriteEmpty(t, d.Options.Home.Path("patchbay.db"))
	for _, f := range adjust {
		f(&d.Options)
	}
	workspacetest.Cleanup(t, d.Options.Home.Path("workspaces"))
	d.start()
	t.Cleanup(d.Shutdown)
	return d
}

// Servers returns a configuration from pairs of a name and an entry.
func Servers(pairs ...string) string {
	var members []string
	for i := 0; i < len(pairs); i += 2 {
		members = append(members, string(wire.Quote(pairs[i]))+": "+pairs[i+1])
	}
	return `{"mcpServers": {` + strings.Join(members, ",\n") + "}}"
}

func (d *Daemon) start() {
	d.T.Helper()
	running, err := daemon.Start(context.Background(), d.Options)
	if err != nil {
		d.T.Fatal(err)
	}
	d.Daemon, d.Base = running, running.URL()
	d.stop = sync.OnceFunc(func() {
		http.DefaultClient.CloseIdleConnections() // One that was never used would hold up the drain.
		running.Stop()
		if running.Wait() != nil {
			d.T.Error("the shutdown failed")
		}
	})
	d.SignIn(d.Options.Home)
}

// Shutdown stops the daemon and waits for it.
func (d *Daemon) Shutdown() { d.stop() }

// Restart replaces the daemon with one on the same home and address.
func (d *Daemon) Restart() {
	d.T.Helper()
	d.Shutdown()
	d.Options.Listen = strings.TrimPrefix(d.Base, "http://")
	d.start()
}

// WriteConfig replaces the configuration file, and does not wait for a reload.
func (d *Daemon) WriteConfig(configuration string) {
	d.T.Helper()
	if err := textfile.Write(d.Options.Home.Path("config.json"), []byte(configuration), 0o600); err != nil {
		d.T.Fatal(err)
	}
}

// As returns a client with a new token of the named user, who is created with
// this role if need be.
func (d *Daemon) As(name string, role store.Role, scope store.Scope) Client {
	d.T.Helper()
	u, err := d.DB.User(d.T.Context(), name)
	if errors.Is(err, store.ErrNotFound) {
		u, err = d.DB.CreateUser(d.T.Context(), name, role, "default")
	}
	c := d.Client
	if err == nil {
		c.Token, _, err = d.Auth.Issue(d.T.Context(), store.Token{UserID: u.ID, Scope: scope})
	}
	if err != nil {
		d.T.Fatal(err)
	}
	return c
}

// A Client talks to a daemon with one token, or none.
type Client struct {
	T     testing.TB
	Base  string
	Token string
}

// SignIn waits until the daemon is ready, and takes the token in its home.
func (c *Client) SignIn(home daemon.Home) {
	c.T.Helper()
	Eventually(c.T, "the daemon is ready", func() bool {
		status, _ := c.Do(http.MethodGet, "/readyz", "")
		return status == http.StatusOK
	})
	token, err := os.ReadFile(home.TokenFile())
	if err != nil {
		c.T.Fatal(err)
	}
	c.Token = string(bytes.TrimSpace(token))
}

// Open makes a request to any path. header is pairs of a name and a value.
func (c Client) Open(ctx context.Context, method, path, body string, header ...string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.Base+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if c.Token != "" {
		req.Header.Set("Authorization", "Bearer "+c.Token)
	}
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	req.Host = req.Header.Get("Host")
	return http.DefaultClient.Do(req)
}

// Do makes a request to any path, and returns the status and the body.
func (c Client) Do(method, path, body string, header ...string) (int, string) {
	c.T.Helper()
	resp, err := c.Open(c.T.Context(), method, path, body, header...)
	if err != nil {
		c.T.Fatal(err)
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(text)
}

// API calls a REST route, such as "GET /servers", which must succeed. It reads
// the answer into out unless that is nil.
func (c Client) API(route, body string, out any) {
	c.T.Helper()
	method, path, _ := strings.Cut(route, " ")
	status, text := c.Do(method, api.Prefix+path, body)
	if status/100 != 2 {
		c.T.Fatalf("%s: %d %s", route, status, text)
	}
	if out != nil {
		if err := json.Unmarshal([]byte(text), out); err != nil {
			c.T.Fatalf("%s: %v in %s", route, err, text)
		}
	}
}

// Server returns the status of a server, which is zero if there is none.
func (c Client) Server(name string) gateway.Status {
	c.T.Helper()
	var list api.ServerList
	c.API("GET /servers", "", &list)
	for _, s := range list.Servers {
		if s.Name == name {
			return s
		}
	}
	return gateway.Status{}
}

// Await waits until a server is in a state, and returns its status.
func (c Client) Await(name string, state catalog.State) (s gateway.Status) {
	c.T.Helper()
	Eventually(c.T, name+" is "+string(state), func() bool {
		s = c.Server(name)
		return s.State == state
	})
	return s
}

// Events follows a stream of server-sent events until the test ends. The
// channel is closed if the stream ends first.
func (c Client) Events(path string, header ...string) <-chan wire.Event {
	c.T.Helper()
	header = append(header, "Accept", "text/event-stream")
	resp, err := c.Open(c.T.Context(), http.MethodGet, path, "", header...) //nolint:bodyclose // The goroutine closes it.
	if err != nil || resp.StatusCode != http.StatusOK {
		c.T.Fatalf("GET %s: %v, %v", path, resp, err)
	}
	events := make(chan wire.Event, 4096)
	go func() {
		defer close(events)
		defer resp.Body.Close()
		for reader := wire.NewEventReader(resp.Body, 64<<20); ; {
			event, err := reader.Next()
			if err != nil {
				return
			}
			events <- event
		}
	}()
	return events
}
