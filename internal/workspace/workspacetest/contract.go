// Package workspacetest holds the contract that every workspace driver is
// tested against, and what other tests need to run real workspaces.
package workspacetest

import (
	"bytes"
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"connectrpc.com/connect"

	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/agent"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

// A Box is a workspace that a test runs straight on a driver.
type Box struct {
	*agent.Client
	Spec workspace.Spec
}

// Start starts a Box that is deleted when the test ends.
func Start(t *testing.T, d workspace.Driver, template config.Template) Box {
	t.Helper()
	spec := workspace.Spec{ID: store.NewID("ws"), Template: template}
	spec.SecretHash = agent.HashSecret(spec.ID)
	t.Cleanup(func() {
		check(t, d.Stop(context.Background(), spec))
		check(t, d.Delete(context.Background(), spec))
	})
	check(t, d.Start(t.Context(), spec))
	return Box{Client: dial(d, spec, spec.ID), Spec: spec}
}

func dial(d workspace.Driver, spec workspace.Spec, secret string) *agent.Client {
	return agent.NewClient(func(ctx context.Context) (net.Conn, error) { return d.Dial(ctx, spec) }, secret)
}

// Sh runs a script with arguments, and returns its trimmed output and whether it succeeded.
func (b Box) Sh(t *testing.T, script string, args ...string) (string, bool) {
	t.Helper()
	s, err := b.Run(t.Context(), &agentv1.Command{Argv: append([]string{"sh", "-c", script, "sh"}, args...)}, nil)
	check(t, err)
	var out bytes.Buffer
	code, err := s.Wait(&out, &out)
	check(t, err)
	return strings.TrimSpace(out.String()), code == 0
}

// Want fails the test unless a script succeeds with this output.
func (b Box) Want(t *testing.T, script, want string) {
	t.Helper()
	if got, ok := b.Sh(t, script); !ok || got != want {
		t.Errorf("%s: got %q (success %v), want %q", script, got, ok, want)
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Contract tests a driver. Each call of open stands for a new daemon, and
// returns a driver over the same workspaces.
func Contract(t *testing.T, open func() workspace.Driver, template config.Template) {
	t.Setenv("DAEMON_SECRET", "not for workspaces")
	ctx := t.Context()
	box := Start(t, open(), template)
	spec := box.Spec
	reconnect := func() { box.Client = dial(open(), spec, spec.ID) }

	t.Run("starts empty with its own environment", func(t *testing.T) {
		box.Want(t, `ls -A; echo "$PATCHBAY_WORKSPACE ${DAEMON_SECRET:-clean} ${PATCHBAY_URL:+url}"`, spec.ID+" clean url")
		box.Want(t, `echo work >file; echo home >"$HOME/file"; echo temp >"${TMPDIR:-/tmp}/file"`, "")
	})
	t.Run("searches its files", func(t *testing.T) {
		found, err := box.Grep(ctx, &agentv1.GrepRequest{Pattern: "^work$"})
		if err != nil || len(found.Lines) != 1 || found.Lines[0].Path != "file" {
			t.Errorf("Grep: %v, %v", found, err)
		}
		named, err := box.Glob(ctx, &agentv1.GlobRequest{Pattern: "f*"})
		if err != nil || len(named.Paths) != 1 {
			t.Errorf("Glob: %v, %v", named, err)
		}
	})
	t.Run("runs scripts in bash if it has that", func(t *testing.T) {
		want := "{a,b}"
		if _, hasBash := box.Sh(t, "command -v bash"); hasBash {
			want = "a b"
		}
		s, err := box.Run(ctx, &agentv1.Command{Script: "echo {a,b}"}, nil)
		check(t, err)
		var out bytes.Buffer
		_, err = s.Wait(&out, &out)
		if err != nil || strings.TrimSpace(out.String()) != want {
			t.Errorf("got %q, %v", &out, err)
		}
	})
	t.Run("reaches the daemon through a port of its own", func(t *testing.T) {
		ln, err := box.Listen(ctx)
		check(t, err)
		var serving sync.WaitGroup
		defer serving.Wait()
		defer ln.Close()
		// Every test's image has git, which prints an error that a server sends in its own protocol.
		serving.Go(func() {
			if conn, err := ln.Accept(); err == nil {
				defer conn.Close()
				_, _ = io.WriteString(conn, "000dERR hello")
				_, _ = io.Copy(io.Discard, conn)
			}
		})
		if got, _ := box.Sh(t, `git ls-remote "git://$1/x"`, ln.Addr().String()); !strings.Contains(got, "hello") {
			t.Errorf("got %q", got)
		}
	})
	t.Run("demands its secret", func(t *testing.T) {
		_, err := dial(open(), spec, "wrong").GetInfo(ctx, &agentv1.GetInfoRequest{})
		if connect.CodeOf(err) != connect.CodeUnauthenticated {
			t.Errorf("GetInfo: %v", err)
		}
	})
	t.Run("has terminals", func(t *testing.T) {
		s, err := box.Run(ctx, &agentv1.Command{Script: "stty size"}, &agentv1.TerminalSize{Rows: 30, Columns: 90})
		check(t, err)
		var out bytes.Buffer
		if _, err := s.Wait(&out, &out); err != nil || !strings.Contains(out.String(), "30 90") {
			t.Errorf("got %q, %v", &out, err)
		}
	})
	t.Run("is apart from other workspaces", func(t *testing.T) {
		Start(t, open(), template).Want(t, `ls -A; test ! -e "$HOME/file"`, "")
	})
	t.Run("keeps processes for the next daemon", func(t *testing.T) {
		started, err := box.StartProcess(ctx, &agentv1.StartProcessRequest{Command: &agentv1.Command{Script: "sleep 600"}})
		check(t, err)
		box.Close()
		reconnect()
		read, err := box.ReadProcessOutput(ctx, &agentv1.ReadProcessOutputRequest{Id: started.Process.Id})
		if err != nil || !read.Process.Running {
			t.Errorf("got %v, %v", read, err)
		}
	})
	t.Run("keeps files but no agent while stopped", func(t *testing.T) {
		check(t, open().Stop(ctx, spec))
		check(t, open().Stop(ctx, spec))
		if _, err := box.GetInfo(ctx, &agentv1.GetInfoRequest{}); err == nil {
			t.Error("the agent still answers")
		}
		check(t, open().Start(ctx, spec))
		reconnect()
		box.Want(t, `cat file "$HOME/file"`, "work\nhome")
	})
	t.Run("starts again after its agent is killed", func(t *testing.T) {
		if s, err := box.Run(ctx, &agentv1.Command{Script: "kill -9 $PPID"}, nil); err == nil {
			_, _ = s.Wait(nil, nil) // It ends with the agent.
		}
		check(t, open().Stop(ctx, spec))
		check(t, open().Start(ctx, spec))
		reconnect()
		box.Want(t, "cat file", "work")
	})
	t.Run("leaves nothing when deleted", func(t *testing.T) {
		box.Want(t, "mkdir -p locked/in; chmod -R a-w locked", "")
		check(t, open().Stop(ctx, spec))
		check(t, open().Delete(ctx, spec))
		check(t, open().Delete(ctx, spec))
		check(t, open().Start(ctx, spec))
		reconnect()
		box.Want(t, `ls -A; test ! -e "$HOME/file"`, "")
	})
	t.Run("with a daemon", func(t *testing.T) { workingDay(t, open(), template) })
}
