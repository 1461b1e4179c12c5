package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/daemon"
	"github.com/patchbay/patchbay/internal/surface/endpoint"
	"github.com/patchbay/patchbay/internal/workspace/agent"
)

const (
	startWait = 30 * time.Second
	pollEvery = 20 * time.Millisecond
)

var errNotRunning = errors.New(`the daemon is not running; start it with "patchbay serve"`)

// connect finds the daemon: at $PATCHBAY_URL, where the user has logged in, or
// else through the home. With start, it starts one there if none runs, and waits
// until it is ready.
func (a *app) connect(ctx context.Context, start bool) (*client, error) {
	if home, err := daemon.DefaultHome(); err == nil && os.Getenv("PATCHBAY_URL") == "" {
		if l, err := savedLogin(home); err != nil {
			return nil, err
		} else if l.URL != "" {
			return &client{
				Address: endpoint.Address{URL: l.URL, Token: cmp.Or(trimmedEnv("PATCHBAY_TOKEN"), l.Token), Client: http.DefaultClient},
				remote:  true,
			}, nil
		}
	}
	return connectWithoutLogin(ctx, start)
}

// connectWithoutLogin is connect without the saved login. It is for commands,
// such as stop, that should not reach a team's daemon by default.
func connectWithoutLogin(ctx context.Context, start bool) (*client, error) {
	c := &client{Address: endpoint.Address{Token: trimmedEnv("PATCHBAY_TOKEN")}}
	c.URL, c.Client = agent.Gateway(strings.TrimRight(os.Getenv("PATCHBAY_URL"), "/"))
	c.remote = c.URL != ""
	if c.remote {
		if !strings.HasPrefix(c.URL, "http://") && !strings.HasPrefix(c.URL, "https://") {
			return nil, errors.New("PATCHBAY_URL must start with http:// or https://")
		}
		return c, nil
	}
	home, err := daemon.DefaultHome()
	if err != nil {
		return nil, err
	}
	c.URL, err = findDaemon(ctx, home, start)
	if err != nil {
		return nil, err
	}
	c.Token = cmp.Or(c.Token, trimmedEnv(auth.AdminTokenVariable))
	if c.Token == "" {
		token, err := os.ReadFile(home.TokenFile())
		if err != nil {
			return nil, fmt.Errorf("%w; set PATCHBAY_TOKEN", err)
		}
		c.Token = strings.TrimSpace(string(token))
	}
	return c, nil
}

// trimmedEnv reads an environment variable, without the line ending of a file
// that it may have come from.
func trimmedEnv(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// homeToken returns the admin's token if url is the address of this user's own
// daemon, and otherwise "".
func homeToken(url string) string {
	home, err := daemon.DefaultHome()
	if err != nil || home.Record().URL != url || !home.Locked() {
		return ""
	}
	token, _ := os.ReadFile(home.TokenFile()) // A team's daemon may keep none.
	return strings.TrimSpace(string(token))
}

// findDaemon returns the address of a home's daemon, waiting for one that is
// starting or being replaced.
func findDaemon(ctx context.Context, home daemon.Home, start bool) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, startWait)
	defer cancel()
	var ours *os.Process
	var exited <-chan error
	for {
		locked := home.Locked()
		url := home.Record().URL
		isFound := locked && url != ""
		if isFound && start {
			var err error
			if isFound, err = isUsable(ctx, url); err != nil {
				return "", err
			}
		}
		if isFound {
			// If another window's daemon won, ours is waiting for the lock, and would undo a stop.
			// The record is read again, since the first may have been a killed daemon's.
			winner := home.Record().PID
			if ours != nil && winner != 0 && winner != ours.Pid {
				if err := ours.Kill(); err == nil {
					<-exited
				}
			}
			return url, nil
		}
		switch {
		case locked:
		case !start:
			return "", errNotRunning
		case home.Record().Team:
			return "", errors.New(`the daemon is not running, and last ran with a team's options; start it with "patchbay serve" and those`)
		case exited == nil:
			var err error
			ours, exited, err = startDaemon(home)
			if err != nil {
				return "", err
			}
		case len(exited) > 0: // Ours has exited, and no other daemon holds the lock.
			return "", <-exited
		}
		if !wake.Sleep(ctx, pollEvery) {
			return "", fmt.Errorf("the daemon did not become ready; see %s", home.LogFile())
		}
	}
}

// isUsable reports whether a daemon has finished starting. One whose files are
// damaged counts, since it still serves what it can, and says what is wrong.
func isUsable(ctx context.Context, url string) (bool, error) {
	text, err := probe(ctx, http.DefaultClient, url, "/readyz")
	if errors.As(err, new(*frozenError)) {
		return false, err
	}
	return text == "ok" || text == daemon.StorageFailed, nil
}

// startDaemon starts a daemon that outlives this process, as the home's last
// one was started. The channel says why it exited, if it does.
func startDaemon(home daemon.Home) (*os.Process, <-chan error, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	if err := home.Create(); err != nil {
		return nil, nil, err
	}
	outputFile := home.Path("logs", "start.log")
	output, err := os.OpenFile(outputFile, os.O_CREATE|os.O_TRUNC|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, nil, err
	}
	defer output.Close()
	last := home.Record()
	cmd := exec.Command(self, "serve", "--quiet", "--config="+last.Config, "--listen="+cmp.Or(last.Listen, daemon.DefaultListen))
	// An editor's PATH often lacks what the user's shell has.
	cmd.Env = append(os.Environ(), "PATCHBAY_HOME="+string(home), "PATH="+cmp.Or(last.Path, os.Getenv("PATH")))
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr = string(home), output, detached()
	if err := cmd.Start(); err != nil {
		return nil, nil, err
	}
	exited := make(chan error, 1)
	go func() {
		_ = cmd.Wait() // Its output says more than its status.
		text, _ := os.ReadFile(outputFile)
		exited <- fmt.Errorf("the daemon did not start: %s", strings.TrimPrefix(strings.TrimSpace(string(text)), "patchbay: "))
	}()
	return cmd.Process, exited, nil
}
