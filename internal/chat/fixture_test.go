package chat

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/chat/llm"
	"github.com/patchbay/patchbay/internal/chat/llm/llmtest"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/storetest"
	"github.com/patchbay/patchbay/internal/store/vault/vaulttest"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/sources"
)

// A fixture is a service on a real database and a scripted provider. Its tools
// let a test stop a chat at any point; the daemon's tests use the real ones.
type fixture struct {
	*Service
	loop   *Loop
	t      *testing.T
	ctx    context.Context
	config *config.Config
	admin  *auth.Identity

	dir     string // the workspace
	calls   atomic.Int64
	started chan struct{} // a call of "block" has begun
	release chan struct{} // lets a call of "block" or "ask" end
}

func eachProvider(t *testing.T, test func(t *testing.T, kind string)) {
	t.Parallel()
	for _, kind := range []string{llm.Anthropic, llm.OpenAI, llm.Responses} {
		t.Run(kind, func(t *testing.T) { test(t, kind) })
	}
}

// setUp returns a fixture whose chats advance only once run is called.
func setUp(t *testing.T, kind string, script func(llmtest.Request) llmtest.Reply) *fixture {
	t.Parallel()
	return newFixture(t, kind, script)
}

// newFixture is setUp for a test that cannot run in parallel.
func newFixture(t *testing.T, kind string, script func(llmtest.Request) llmtest.Reply) *fixture {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	f := &fixture{t: t, ctx: ctx, config: config.Default(), dir: t.TempDir(), started: make(chan struct{}, 10), release: make(chan struct{})}
	provider := config.Provider{Type: kind, BaseURL: llmtest.New(t, script).URL, APIKey: llmtest.Key}
	if kind == llm.Responses {
		provider.Type, provider.API = llm.OpenAI, llm.Responses
	}
	f.config.Providers = map[string]config.Provider{"p": provider}
	f.config.Models = map[string]config.Model{"m": {Provider: "p", Model: "scripted", InputPrice: 1000}}
	db := storetest.Open(t)
	models := &Models{DB: db, Vault: vaulttest.Open(t, db), Config: func() *config.Config { return f.config }}
	f.loop = &Loop{Models: models, Tools: testTools{f}, Workspaces: f, firstRetry: time.Millisecond}
	f.Service = &Service{
		DB: db, Models: models, Runner: f.loop, Workspaces: f,
		BaseURL: func() string { return "http://patchbay.test" },
		lease:   time.Minute,
	}
	f.admin = f.user("root", "admin")
	return f
}

func (f *fixture) user(name string, role store.Role) *auth.Identity {
	return &auth.Identity{UserID: storetest.User(f.t, f.DB, name, role).ID, Role: role}
}

// run starts a replica, and returns what shuts it down.
func (f *fixture) run() (stop func()) {
	ctx, cancel := context.WithCancel(f.ctx)
	var wg sync.WaitGroup
	wg.Go(func() { f.Run(ctx) })
	stop = func() { cancel(); wg.Wait() }
	f.t.Cleanup(stop)
	return stop
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (f *fixture) create(prompt string) string {
	return must(f.Create(f.ctx, f.admin, Draft{Prompt: prompt})).ID
}

func (f *fixture) send(id, text, busy string) Receipt {
	return must(f.Send(f.ctx, f.admin, id, text, busy))
}

// expect waits for a chat to stop, and checks its status and its transcript.
// Each line is "role: the start of the text".
func (f *fixture) expect(id string, status store.ChatStatus, lines ...string) Chat {
	f.t.Helper()
	c := must(f.Await(f.ctx, f.admin, id, time.Minute))
	var got []string
	for _, m := range must(f.Messages(f.ctx, f.admin, id, PageRequest{Limit: MaxPage, IncludeTools: true})).Messages {
		if m.Text != "" {
			got = append(got, fmt.Sprintf("%s: %.200s", m.Role, m.Text))
		}
	}
	ok := c.Status == status && len(got) == len(lines)
	for i := 0; ok && i < len(lines); i++ {
		ok = strings.HasPrefix(got[i], lines[i])
	}
	if !ok {
		f.t.Fatalf("got %s:\n%s\nwant %s:\n%s", c.Status, strings.Join(got, "\n"), status, strings.Join(lines, "\n"))
	}
	return c
}

// awaitDraft follows a chat until the start of a reply has arrived.
func (f *fixture) awaitDraft(id, want string) {
	text := ""
	for e, err := range f.Follow(f.ctx, f.admin, id, 0) {
		if must(e, err).Delta != nil {
			text += e.Delta.Text
			if text == want {
				return
			}
		}
	}
	f.t.Fatalf("the draft is %q, want %q", text, want)
}

func wantFault(t *testing.T, err error, kind fault.Kind, text string) {
	t.Helper()
	if err == nil || fault.KindOf(err) != kind || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v (kind %d), want kind %d with %q", err, fault.KindOf(err), kind, text)
	}
}

type testTools struct{ *fixture }

func (testTools) List(context.Context, store.Chat) ([]llm.Tool, string, error) {
	return []llm.Tool{llm.NewTool("echo", "", nil), llm.NewTool("block", "", nil), llm.NewTool("ask", "", nil)}, "", nil
}

func (f testTools) Call(ctx context.Context, _ store.Chat, name string, args []byte, held func(string)) Result {
	f.calls.Add(1)
	switch name {
	case "ask":
		held("apr1")
	case "block":
		f.started <- struct{}{}
	case "panic":
		panic("a fault in a tool")
	case "screenshot":
		return Result{Text: "[image]", Images: []llm.Image{{MediaType: "image/png", Data: "AAAA"}}}
	case "create_workspace":
		return Result{Text: "created", Workspace: CreatedWorkspace{ID: "ws1"}}
	default:
		return Result{Text: string(args)}
	}
	select {
	case <-f.release:
		return Result{Text: "released"}
	case <-ctx.Done():
		return failure("%v", ctx.Err())
	}
}

func (f *fixture) Find(context.Context, *auth.Identity, string) (string, error) { return "ws1", nil }

func (f *fixture) Context(context.Context, store.Chat) (*sources.Snapshot, error) {
	return must(sources.Open(sources.Options{Dir: f.dir})).Snapshot(), nil
}

func (f *fixture) Checks(context.Context, store.Chat) []string { return nil }

func (f *fixture) Stop(context.Context, store.Chat) error { return nil }

func (f *fixture) Push(context.Context, *auth.Identity, string, workspace.Push) (workspace.Pushed, error) {
	return workspace.Pushed{}, errors.ErrUnsupported
}

func (f *fixture) ReadFile(_ context.Context, _ store.Chat, path string, _ int) ([]byte, error) {
	return []byte("content of " + path), nil
}

func (f *fixture) Diff(context.Context, store.Chat, int) ([]byte, error) { return []byte("+new"), nil }
