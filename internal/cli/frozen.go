package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/daemon"
)

// A daemon that is frozen still has its connections accepted by the system, so a
// request to it just waits. Many requests take long for good reasons. So one
// that is slow is not given up: the daemon is asked beside it whether it is alive.
const (
	probeAfter   = time.Second
	probeTimeout = 4 * time.Second
)

// A frozenError says that a daemon answers nothing at all.
type frozenError struct {
	url string
	// pid is 0 unless the daemon is this home's.
	pid int
}

func newFrozenError(url string) *frozenError {
	frozen := &frozenError{url: url}
	if home, err := daemon.DefaultHome(); err == nil && home.Record().URL == url && home.Locked() {
		frozen.pid = home.Record().PID
	}
	return frozen
}

func (e *frozenError) Error() string { return e.summary() + ". " + e.action() }

func (e *frozenError) summary() string {
	return fmt.Sprintf("the daemon at %s is not answering, and may be frozen", e.url)
}

func (e *frozenError) action() string {
	switch {
	case e.pid == 0:
		return "Check the network, or have its process ended and started again"
	case runtime.GOOS == "windows":
		return fmt.Sprintf("End it with: taskkill /F /PID %d", e.pid)
	}
	return fmt.Sprintf("If it was suspended, resume it with: kill -CONT %d. Otherwise end it with: kill -KILL %[1]d", e.pid)
}

// probe asks one of the routes that need no token, and returns its text. If no answer comes, the error is a *frozenError.
func probe(ctx context.Context, client *http.Client, url, route string) (text string, err error) {
	waiting, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(waiting, http.MethodGet, url+route, nil)
	if err != nil {
		return "", err
	}
	resp, err := client.Do(req)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return "", newFrozenError(url)
	} else if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, 1<<10))
	return strings.TrimSpace(string(body)), err
}

// doUnlessFrozen makes a request, and ends it with a *frozenError if the daemon turns out to answer nothing.
func (c *client) doUnlessFrozen(req *http.Request) (*http.Response, error) {
	ctx, fail := context.WithCancelCause(req.Context())
	probing, stopProbing := context.WithCancel(ctx)
	defer stopProbing()
	defer time.AfterFunc(probeAfter, func() {
		if _, err := probe(probing, c.Client, c.URL, "/healthz"); errors.As(err, new(*frozenError)) {
			fail(err)
		}
	}).Stop()
	return c.Client.Do(req.WithContext(ctx))
}
