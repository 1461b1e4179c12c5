package kube

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"
)

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		t.Fatal(err)
	}
}

// connect starts an API server, and connects through a kubeconfig in dir. Like
// a cluster behind Rancher, the server has a path in its address.
func connect(t *testing.T, dir, user string, api http.HandlerFunc) *Client {
	t.Helper()
	server := httptest.NewUnstartedServer(http.StripPrefix("/clusters/one", api))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	writeFile(t, filepath.Join(dir, "ca.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	writeFile(t, filepath.Join(dir, "kubeconfig"), "\uFEFF"+fmt.Sprintf(`
current-context: here
contexts: [{name: here, context: {cluster: one, user: me, namespace: team}}]
clusters: [{name: one, cluster: {server: "%s/clusters/one", certificate-authority: ca.pem}}]
users: [{name: me, user: %s}]
`, server.URL, user))
	client, err := Connect(filepath.Join(dir, "kubeconfig"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

// echo answers with a description of the request.
func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, "%q", strings.Join([]string{r.Header.Get("Authorization"), r.Method, r.URL.RequestURI(), string(body)}, " "))
}

func refuse(w http.ResponseWriter, code int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	fmt.Fprintf(w, `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": %d, "message": %q}`, code, message)
}

func TestACredentialPluginGivesTheTokenAndSeesNoSecretOfPatchbay(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the plugin is a shell script")
	}
	t.Setenv("PATCHBAY_MASTER_KEY", "master-key")
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "plugin"), `#!/bin/sh
printf '{"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential", "status": {"token": "%s"}}' "$1$PATCHBAY_MASTER_KEY"`)
	client := connect(t, dir, `{exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: ./plugin, args: [from-plugin]}}`, echo)

	var got string
	err := client.Do(t.Context(), http.MethodGet, "secrets?labelSelector=a%3Db", nil, &got)
	if want := "Bearer from-plugin GET /api/v1/namespaces/team/secrets?labelSelector=a%3Db "; err != nil || got != want {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestAMissingPluginIsNamed(t *testing.T) {
	client := connect(t, t.TempDir(), `{exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: no-such-plugin}}`, echo)
	if err := client.Do(t.Context(), http.MethodGet, "pods", nil, nil); err == nil || !strings.Contains(err.Error(), "no-such-plugin") {
		t.Errorf("got %v", err)
	}
}

func TestARequestIsRepeatedAfter429(t *testing.T) {
	var requests atomic.Int32
	client := connect(t, t.TempDir(), `{token: secret}`, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) < 3 {
			w.Header().Set("Retry-After", "0")
			refuse(w, http.StatusTooManyRequests, "too many requests")
			return
		}
		echo(w, r)
	})
	var got string
	err := client.In("other").Do(t.Context(), http.MethodPost, "pods", Metadata{Name: "p"}, &got)
	if want := `Bearer secret POST /api/v1/namespaces/other/pods {"name":"p"}`; err != nil || got != want || requests.Load() != 3 {
		t.Errorf("after %d requests: got %q and %v, want %q", requests.Load(), got, err, want)
	}
}

func TestRefusalsKeepTheirKindAndMessage(t *testing.T) {
	for code, want := range map[int]error{http.StatusNotFound: ErrNotFound, http.StatusConflict: ErrConflict} {
		client := connect(t, t.TempDir(), `{token: secret}`, func(w http.ResponseWriter, _ *http.Request) { refuse(w, code, "the reason") })
		_, execErr := client.Exec(t.Context(), "p", "main", "true")
		for _, err := range []error{client.Do(t.Context(), http.MethodGet, "pods/p", nil, nil), execErr} {
			if !errors.Is(err, want) || !strings.HasSuffix(err.Error(), "refused: the reason") {
				t.Errorf("%d: got %v", code, err)
			}
		}
	}
}

func TestExecCarriesInputOutputAndTheFailure(t *testing.T) {
	client := connect(t, t.TempDir(), `{token: secret}`, func(w http.ResponseWriter, r *http.Request) {
		ws, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"v5.channel.k8s.io"}})
		if err != nil {
			t.Error(err)
			return
		}
		defer ws.Close(websocket.StatusNormalClosure, "")
		_, input, _ := ws.Read(r.Context())
		for _, message := range []string{
			fmt.Sprintf("\x01%s %s %q", r.Header.Get("Authorization"), r.URL.Query()["command"], input),
			"\x02it broke\n",
			"\x03" + `{"status": "Failure", "reason": "NonZeroExitCode"}`,
		} {
			_ = ws.Write(r.Context(), websocket.MessageBinary, []byte(message)) // The client notices what is missing.
		}
	})
	conn, err := client.Exec(t.Context(), "p", "main", "cat", "-")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, "hello")
	output, err := io.ReadAll(conn)
	exit, exited := errors.AsType[*ExitError](err)
	if string(output) != `Bearer secret [cat -] "\x00hello"` || !exited || exit.Message != "it broke" {
		t.Errorf("got %q and %v", output, err)
	}
}

func TestABadKubeconfigIsExplainedWithoutQuotingIt(t *testing.T) {
	for content, want := range map[string]string{
		"users: [{name: me, user: {token: [marker}}]": "it is not valid",
		"":                      "no current context",
		"current-context: gone": "gone",
	} {
		path := filepath.Join(t.TempDir(), "kubeconfig")
		writeFile(t, path, content)
		if _, err := Connect(path); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "marker") {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}
