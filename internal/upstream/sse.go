package upstream

import (
	"context"
	"errors"
	"net/http"

	"github.com/patchbay/patchbay/internal/base/wire"
)

// An sseTransport is the HTTP+SSE transport of revision 2024-11-05. It has one
// stream from the server, whose first event says where to post.
type sseTransport struct {
	httpTransport
	endpoint string
}

// openSSE returns the transport and the function that reads its stream.
func openSSE(ctx context.Context, c *Conn) (_ *sseTransport, receive func(), err error) {
	t := &sseTransport{}
	t.init(c)
	defer context.AfterFunc(ctx, t.cancel)()
	defer func() {
		if err != nil {
			t.cancel() // This also closes the response.
		}
	}()
	resp, err := t.do(t.ctx, http.MethodGet, c.spec.Entry.URL, nil, nil) //nolint:bodyclose // See above, and receive.
	if err != nil {
		return nil, nil, err
	}
	events := t.eventReader(t.ctx, resp.Body)
	first, err := events.Next()
	events.meter.EndMessage().Release()
	if err != nil || first.Name != "endpoint" {
		return nil, nil, errors.New("the server's answer is not an MCP event stream; check the URL")
	}
	base := resp.Request.URL
	endpoint, err := base.Parse(string(first.Data))
	if err != nil || endpoint.Scheme != base.Scheme || endpoint.Host != base.Host {
		return nil, nil, errors.New("the server asks for messages at another origin, which could leak credentials")
	}
	t.endpoint = endpoint.String()
	return t, func() {
		defer resp.Body.Close()
		t.readEvents(events, nil)
		c.disconnect(errors.New("the server closed its event stream"))
	}, nil
}

func (t *sseTransport) send(m *wire.Message, owner *call) error {
	return t.dispatch(m, owner, func(ctx context.Context) error {
		resp, err := t.do(ctx, http.MethodPost, t.endpoint, nil, m.Encode())
		if err != nil {
			return err
		}
		return resp.Body.Close()
	})
}

func (t *sseTransport) close(cause error) error {
	t.stop()
	return cause
}
