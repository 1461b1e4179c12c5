package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/surface/endpoint"
)

// maxEvent bounds one event of a stream.
const maxEvent = 64 << 20

// A client calls a daemon's REST API.
type client struct {
	endpoint.Address
	// remote says that the daemon is not the home's, and so may not see this machine's files.
	remote bool
}

// An apiError is an error that the daemon answered with.
type apiError struct {
	status int
	detail string
}

func (p *apiError) Error() string { return p.detail }

// path fills the %s of a route with names, each as one segment.
func path(format string, names ...string) string {
	segments := make([]any, len(names))
	for i, name := range names {
		segments[i] = url.PathEscape(name)
	}
	return fmt.Sprintf(format, segments...)
}

func (c *client) get(ctx context.Context, path string, out any) error {
	return c.do(ctx, http.MethodGet, path, nil, out)
}

func (c *client) post(ctx context.Context, path string, in, out any) error {
	return c.do(ctx, http.MethodPost, path, in, out)
}

func (c *client) delete(ctx context.Context, path string) error {
	return c.do(ctx, http.MethodDelete, path, nil, nil)
}

// do sends in and reads the answer into out, as JSON. Either may be nil.
func (c *client) do(ctx context.Context, method, path string, in, out any) error {
	body, err := c.open(ctx, method, path, in)
	if err != nil {
		return err
	}
	defer body.Close()
	if out == nil {
		return nil
	}
	if err := json.NewDecoder(body).Decode(out); err != nil {
		return fmt.Errorf("cannot read the answer of %s: %w", c.URL, err)
	}
	return nil
}

// open returns the body of a successful answer.
func (c *client) open(ctx context.Context, method, path string, in any) (io.ReadCloser, error) {
	var body bytes.Buffer
	if in != nil {
		encoder := json.NewEncoder(&body)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(in); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, c.URL+api.Prefix+path, &body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	return c.send(req)
}

// send adds the token to a request, and returns the body of a successful
// answer.
func (c *client) send(req *http.Request) (io.ReadCloser, error) {
	req.Header.Set("Authorization", "Bearer "+c.Token)
	resp, err := c.doUnlessFrozen(req)
	if frozen, ok := errors.AsType[*frozenError](err); ok {
		return nil, frozen
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("cannot reach the daemon at %s: %w", c.URL, e.Err)
	}
	if resp.StatusCode/100 == 2 {
		return resp.Body, nil
	}
	return nil, c.errorFromResponse(resp)
}

// errorFromResponse reads and closes an answer that is a refusal.
func (c *client) errorFromResponse(resp *http.Response) error {
	defer resp.Body.Close()
	var model huma.ErrorModel
	err := json.NewDecoder(resp.Body).Decode(&model)
	if err != nil || model.Detail == "" {
		model.Detail = c.URL + " answered " + resp.Status
	}
	return &apiError{status: resp.StatusCode, detail: model.Detail}
}

// errDone ends a stream early without failing.
var errDone = errors.New("done")

// follow calls handle with each event of a stream until it returns an error or
// ctx ends. A stream that ends by itself is an error.
func (c *client) follow(ctx context.Context, path string, handle func(wire.Event) error) error {
	body, err := c.open(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	for events := wire.NewEventReader(body, maxEvent); err == nil; {
		var event wire.Event
		event, err = events.Next()
		if err != nil {
			err = errors.New("the daemon closed the stream")
		} else {
			err = handle(event)
		}
	}
	if errors.Is(err, errDone) || ctx.Err() != nil {
		return nil
	}
	return err
}
