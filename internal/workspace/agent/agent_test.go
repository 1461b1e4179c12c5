//go:build unix

package agent

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"connectrpc.com/connect"

	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

type fixture struct {
	*Client
	dir, socket string
	stop        func()
}

func dialer(socket string) func(context.Context) (net.Conn, error) {
	return func(ctx context.Context) (net.Conn, error) { return Dial(ctx, socket) }
}

// serve runs an agent that wants the secret "s3cret" on a new directory.
func serve(t *testing.T) fixture {
	t.Helper()
	t.Parallel()
	f := fixture{dir: t.TempDir(), socket: filepath.Join(t.TempDir(), "agent.sock")}
	s := must(New(Options{Dir: f.dir, SecretHash: HashSecret("s3cret")}))(t)
	ln := must(Listen(f.socket))(t)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := s.Serve(ctx, ln); err != nil {
			t.Errorf("Serve: %v", err)
		}
	}()
	f.Client = NewClient(dialer(f.socket), "s3cret")
	f.stop = func() { cancel(); <-done }
	t.Cleanup(f.stop)
	return f
}

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("error = %v, want one with %q", err, text)
	}
}

func (f fixture) start(t *testing.T, script string, timeout time.Duration) string {
	t.Helper()
	return must(f.StartProcess(t.Context(), &agentv1.StartProcessRequest{
		Command: &agentv1.Command{Script: script}, TimeoutMs: timeout.Milliseconds(),
	}))(t).Process.Id
}

func (f fixture) follow(t *testing.T, id string) (output string, exited *agentv1.Process) {
	t.Helper()
	stream := must(f.FollowProcess(t.Context(), &agentv1.FollowProcessRequest{Id: id}))(t)
	defer stream.Close()
	for stream.Receive() {
		output += string(stream.Msg().Output)
		exited = stream.Msg().Exited
	}
	return output, must(exited, stream.Err())(t)
}

// lifeline makes a FIFO named "alive". Opening it waits for a process to open it
// for writing, and reading it ends when that process has died.
func (f fixture) lifeline(t *testing.T) (open func() io.Reader) {
	path := filepath.Join(f.dir, "alive")
	must(0, syscall.Mkfifo(path, 0o600))(t)
	return func() io.Reader {
		r := must(os.Open(path))(t)
		t.Cleanup(func() { r.Close() })
		_ = r.SetReadDeadline(time.Now().Add(time.Minute))
		return r
	}
}

func TestListen(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "a.sock")
	stale := must(withAddress(path, func(a string) (net.Listener, error) { return net.Listen("unix", a) }))(t)
	stale.(*net.UnixListener).SetUnlinkOnClose(false)
	stale.Close()

	ln := must(Listen(path))(t)
	if mode := must(os.Stat(path))(t).Mode().Perm(); mode != 0o600 {
		t.Errorf("mode = %o, want 600", mode)
	}
	_, err := Listen(path)
	wantError(t, err, "in use")
	ln.Close()
	if left := must(os.ReadDir(dir))(t); len(left) != 0 {
		t.Errorf("left behind: %v", left)
	}

	must(0, os.WriteFile(path, nil, 0o600))(t)
	_, err = Listen(path)
	wantError(t, err, "not a socket")
}

func TestSecretAndPlainJSON(t *testing.T) {
	f := serve(t)
	for _, secret := range []string{"", HashSecret("s3cret")} {
		_, err := NewClient(dialer(f.socket), secret).GetInfo(t.Context(), &agentv1.GetInfoRequest{})
		if connect.CodeOf(err) != connect.CodeUnauthenticated {
			t.Errorf("secret %q: %v", secret, err)
		}
	}
	curl := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return Dial(ctx, f.socket) }}
	req := must(http.NewRequest(http.MethodPost, "http://a/patchbay.agent.v1.AgentService/GetInfo", strings.NewReader("{}")))(t)
	req.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer s3cret"}}
	resp, err := curl.RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if body := must(io.ReadAll(resp.Body))(t); !bytes.Contains(body, []byte(f.dir)) {
		t.Errorf("GetInfo = %s", body)
	}
}

func TestProcessOutputAndExit(t *testing.T) {
	f := serve(t)
	must(f.SetEnvironment(t.Context(), &agentv1.SetEnvironmentRequest{Env: map[string]string{"WHO": "a b"}}))(t)
	// The sleep keeps the pipe open, which must not hold up the result.
	output, p := f.follow(t, f.start(t, `echo "$WHO"; echo err >&2; sleep 600 & exit 3`, 0))
	if output != "a b\nerr\n" || p.ExitCode != 3 || p.TimedOut {
		t.Errorf("got %q, %v", output, p)
	}
	page := must(f.ReadProcessOutput(t.Context(), &agentv1.ReadProcessOutputRequest{Id: p.Id, Offset: -4, Limit: 3}))(t)
	if string(page.Output) != "err" || page.Offset != 4 {
		t.Errorf("page = %v", page)
	}
	_, err := f.SignalProcess(t.Context(), &agentv1.SignalProcessRequest{Id: p.Id, Signal: "NOPE"})
	wantError(t, err, "TERM, KILL")
}

func TestTimeout(t *testing.T) {
	f := serve(t)
	if _, p := f.follow(t, f.start(t, "sleep 600", 10*time.Millisecond)); !p.TimedOut || p.ExitCode != 143 {
		t.Errorf("got %v", p)
	}
}

func TestWholeGroupEnds(t *testing.T) {
	const script = `(trap "" TERM; exec sleep 600 >alive) & wait`
	for name, begin := range map[string]func(*testing.T, fixture) (end func()){
		"signal": func(t *testing.T, f fixture) func() {
			id := f.start(t, script, 0)
			return func() { must(f.SignalProcess(t.Context(), &agentv1.SignalProcessRequest{Id: id}))(t) }
		},
		"shutdown": func(t *testing.T, f fixture) func() {
			f.start(t, script, 0)
			return f.stop
		},
		"stream": func(t *testing.T, f fixture) func() {
			s := must(f.Run(t.Context(), &agentv1.Command{Script: script}, nil))(t)
			return s.Kill
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := serve(t)
			open := f.lifeline(t)
			end := begin(t, f)
			alive := open()
			end()
			must(io.ReadAll(alive))(t)
		})
	}
}

func TestRunKeepsStreamsApart(t *testing.T) {
	f := serve(t)
	s := must(f.Run(t.Context(), &agentv1.Command{Argv: []string{"sh", "-c", "cat; echo $0 >&2; exit 7", "$HOME"}}, nil))(t)
	input := bytes.Repeat([]byte("0123456789\x00\xff"), 200_000)
	go func() {
		defer s.Close()
		if _, err := s.Write(input); err != nil {
			t.Error(err)
		}
	}()
	var stdout, stderr bytes.Buffer
	if code := must(s.Wait(&stdout, &stderr))(t); code != 7 || !bytes.Equal(stdout.Bytes(), input) || stderr.String() != "$HOME\n" {
		t.Errorf("exit %d, %d bytes of stdout, stderr %q", code, stdout.Len(), &stderr)
	}
	_, err := f.Run(t.Context(), &agentv1.Command{Argv: []string{"no-such-program"}}, nil)
	wantError(t, err, "no-such-program")
}

func TestTerminal(t *testing.T) {
	f := serve(t)
	s := must(f.Run(t.Context(), &agentv1.Command{Script: "read x; stty size"}, &agentv1.TerminalSize{Rows: 24, Columns: 80}))(t)
	must(0, s.Resize(&agentv1.TerminalSize{Rows: 50, Columns: 132}))(t)
	must(s.Write([]byte("\n")))(t)
	if info := must(f.GetInfo(t.Context(), &agentv1.GetInfoRequest{}))(t); info.Directory != f.dir {
		t.Errorf("info = %v", info)
	}
	var out bytes.Buffer
	if code := must(s.Wait(&out, nil))(t); code != 0 || !strings.Contains(out.String(), "50 132") {
		t.Errorf("exit %d, output %q", code, &out)
	}
}

func TestOutputLogKeepsHeadAndTail(t *testing.T) {
	var l outputLog
	defer l.close()
	all := bytes.Repeat([]byte("0123456789abcdefghi"), (ringSize+3*headSize)/19)
	must(io.Copy(&l, struct{ io.Reader }{bytes.NewReader(all)}))(t)
	size := int64(len(all))
	for _, tt := range []struct{ offset, start, length int64 }{
		{0, 0, 100},
		{headSize - 10, headSize - 10, 10},
		{headSize, size - ringSize, 100},
		{ringSize - 50, ringSize - 50, 100},
		{-30, size - 30, 30},
		{size + 5, size, 0},
	} {
		got, start, err := l.read(tt.offset, 100)
		if err != nil || start != tt.start || !bytes.Equal(got, all[start:start+tt.length]) {
			t.Errorf("read(%d) = %q at %d, %v", tt.offset, got, start, err)
		}
	}
}

func TestACommandThatIsTooLong(t *testing.T) {
	_, err := serve(t).StartProcess(t.Context(), &agentv1.StartProcessRequest{Command: &agentv1.Command{Script: strings.Repeat("x", 4<<20)}})
	wantError(t, err, "write it to a file")
}
