package cli

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
)

func TestPsListsWhatRunsInAWorkspace(t *testing.T) {
	d := startDaemonFor(t, "{}")
	expect(t, 0, words("workspaces allow-unconfined"))
	expect(t, 0, words("workspaces create w"))
	expect(t, 3, []string{"workspaces", "exec", "w", "--json", "exit 3"})
	id := strings.TrimSpace(expect(t, 0, []string{"workspaces", "exec", "w", "--background", "sleep 600"}))
	if listed := expect(t, 0, words("workspaces ps w"), id+" running", "sleep 600"); strings.Contains(listed, "exit 3") {
		t.Errorf("a command that has ended is in %s", listed)
	}
	expect(t, 0, words("workspaces ps w --all"), "exited 3", "exit 3", id)
	if text, failed := d.Modern("/mcp/all").Call("workspace_processes", `{"workspace": "w"}`); failed || !strings.Contains(text, id) {
		t.Errorf("the tool gave %s", text)
	}
}

func TestForwardCarriesConnectionsToAWorkspacesPort(t *testing.T) {
	startDaemonFor(t, "{}")
	expect(t, 0, words("workspaces allow-unconfined"))
	expect(t, 0, words("workspaces create w"))
	// A local workspace shares this machine's loopback, so the test's own server is on its localhost.
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Connection", "close")
		_, _ = w.Write(body) // The client notices what is missing.
	}))
	defer app.Close()
	port := app.Listener.Addr().(*net.TCPAddr).Port
	expect(t, 1, words(fmt.Sprint("workspaces forward w ", port)), "give another port")
	expect(t, 1, words("workspaces forward missing 3000:0"), "missing")
	expect(t, 2, words("workspaces forward w http"), "3000:8080")

	_, await := converse(t, "workspaces", "forward", "w", fmt.Sprint(port, ":0"))
	address := "http://" + regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(await("Forwarding"))
	sent := bytes.Repeat([]byte("0123456789"), 300_000)
	for range 3 {
		resp, err := http.Post(address, "text/plain", bytes.NewReader(sent))
		if err != nil {
			t.Fatal(err)
		}
		got, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		if err != nil || !bytes.Equal(got, sent) {
			t.Fatalf("%d of %d bytes came back, with %v", len(got), len(sent), err)
		}
	}

	app.Close()
	expect(t, 1, words(fmt.Sprint("workspaces forward w ", port)), "shares this machine's ports")
	if resp, err := http.Get(address); err == nil {
		resp.Body.Close()
		t.Error("a port on which nothing listens answered")
	}
}
