package fake

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// statusLine starts what a call sends in order to be refused by HTTP.
const statusLine = "HTTP "

func serveStdio(script Script) {
	appendLine(script.StartsFile, strconv.Itoa(os.Getpid()))
	waitFor(context.Background(), script.WaitFor)
	fmt.Print(script.Banner)
	s := newServer(script)
	s.announce = func(line string) { fmt.Println(line) }
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, 1<<30)
	for lines.Scan() {
		if answer := s.receive(context.Background(), lines.Bytes(), nil, s.announce); answer != nil {
			go answer()
		}
	}
}

// An HTTP is a fake server on loopback. URL speaks Streamable HTTP, and
// URL+"/sse" only the HTTP+SSE of 2024-11-05.
type HTTP struct {
	URL string

	listener *httptest.Server
	mu       sync.Mutex
	script   Script
	sessions map[string]*server
	gate     func(http.ResponseWriter, *http.Request) bool
}

// Serve runs a script over HTTP until the test ends.
func (s Script) Serve(t testing.TB) *HTTP {
	h := &HTTP{script: s, sessions: map[string]*server{}}
	h.listener = httptest.NewServer(http.HandlerFunc(h.serve))
	h.URL = h.listener.URL
	t.Cleanup(func() {
		h.listener.Listener.Close()
		h.listener.CloseClientConnections()
		h.listener.Close()
	})
	return h
}

// Entry returns the configuration entry of the server, with further members.
func (h *HTTP) Entry(members ...string) string {
	return "{" + strings.Join(append([]string{`"url": "` + h.URL + `"`}, members...), ", ") + "}"
}

// Restart forgets every session, and goes on with another script.
func (h *HTTP) Restart(script Script) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.script, h.sessions = script, map[string]*server{}
}

// Disconnect drops every connection.
func (h *HTTP) Disconnect() { h.listener.CloseClientConnections() }

// Gate has f see each request first. The request goes on if f returns true.
func (h *HTTP) Gate(f func(http.ResponseWriter, *http.Request) bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.gate = f
}

func (h *HTTP) serve(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	gate := h.gate
	h.mu.Unlock()
	if gate != nil && !gate(w, r) {
		return
	}
	body, _ := io.ReadAll(r.Body)
	old := r.URL.Path == "/sse"
	id := r.Header.Get("Mcp-Session-Id") + r.URL.Query().Get("session")
	h.mu.Lock()
	opens := old && r.Method == http.MethodGet || !old && strings.Contains(string(body), `"method":"initialize"`)
	if opens && !h.script.Modern {
		id = rand.Text()
		w.Header().Set("Mcp-Session-Id", id)
	}
	if h.sessions[id] == nil && (opens || h.script.Modern) {
		h.sessions[id] = newServer(h.script)
	}
	s := h.sessions[id]
	h.mu.Unlock()

	out := &stream{w: w}
	defer out.close()
	switch {
	case s == nil && id == "":
		http.Error(w, "missing session", http.StatusBadRequest)
	case s == nil:
		http.Error(w, "unknown session", http.StatusNotFound)
	case r.Method == http.MethodGet:
		s.mu.Lock()
		s.announce = out.send
		out.write(": open\n\n")
		if old {
			out.write("event: endpoint\ndata: /sse?session=" + id + "\n\n")
		}
		s.mu.Unlock()
		<-r.Context().Done()
	case old:
		s.mu.Lock()
		send := s.announce
		s.mu.Unlock()
		if answer := s.receive(context.Background(), body, r, send); answer != nil {
			go answer()
		}
		w.WriteHeader(http.StatusAccepted)
	default:
		if answer := s.receive(r.Context(), body, r, out.send); answer != nil {
			answer()
		} else {
			w.WriteHeader(http.StatusAccepted)
		}
	}
}

type stream struct {
	mu sync.Mutex
	w  http.ResponseWriter
}

func (s *stream) send(line string) {
	if rest, refused := strings.CutPrefix(line, statusLine); refused {
		status, _ := strconv.Atoi(rest[:3])
		http.Error(s.w, rest[4:], status)
		return
	}
	s.write("data: " + line + "\n\n")
}

func (s *stream) write(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.w != nil {
		s.w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(s.w, text)
		s.w.(http.Flusher).Flush()
	}
}

func (s *stream) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.w = nil
}
