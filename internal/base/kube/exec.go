package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/coder/websocket"
)

// Each message of an exec starts with the number of its channel.
const (
	stdin = iota
	stdout
	stderr
	status
)

const maxStderr = 2 << 10

// An ExitError is the end of a command that failed.
type ExitError struct{ Message string }

func (e *ExitError) Error() string { return e.Message }

// Exec runs a command in a container, and returns its standard input and
// output as a connection. ctx bounds only the start.
func (c *Client) Exec(ctx context.Context, pod, container string, argv ...string) (net.Conn, error) {
	query := url.Values{"container": {container}, "command": argv, "stdin": {"true"}, "stdout": {"true"}, "stderr": {"true"}}
	address := c.request(http.MethodGet, "pods/"+pod+"/exec?"+query.Encode()).URL()
	options := &websocket.DialOptions{HTTPClient: c.rest.Client, Subprotocols: []string{"v5.channel.k8s.io", "v4.channel.k8s.io"}}
	ws, resp, err := websocket.Dial(ctx, address.String(), options) //nolint:bodyclose // Dial closes it.
	if err != nil && resp != nil && resp.StatusCode != http.StatusSwitchingProtocols {
		refused := refusal{status: resp.StatusCode, Message: resp.Status}
		_ = json.NewDecoder(resp.Body).Decode(&refused) // A proxy's answer has no message to read.
		return nil, refused.asFault()
	}
	if err != nil {
		return nil, err
	}
	return &execConn{Conn: websocket.NetConn(context.Background(), ws, websocket.MessageBinary), ws: ws}, nil
}

// An execConn is the standard input and output of a command in a container. Its
// deadlines apply only to writing.
type execConn struct {
	net.Conn
	ws     *websocket.Conn
	unread []byte
	stderr []byte
}

func (c *execConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(append([]byte{stdin}, p...))
	return max(n-1, 0), err
}

// Read returns the command's standard output. It keeps the start of its
// standard error for the ExitError with which a failed command ends.
func (c *execConn) Read(p []byte) (int, error) {
	for len(c.unread) == 0 {
		_, message, err := c.ws.Read(context.Background())
		switch {
		case err != nil:
			return 0, err
		case len(message) < 2:
		case message[0] == stdout:
			c.unread = message[1:]
		case message[0] == stderr && len(c.stderr) < maxStderr:
			c.stderr = append(c.stderr, message[1:]...)
		case message[0] == status:
			var end struct{ Status, Reason, Message string }
			_ = json.Unmarshal(message[1:], &end) // A status that cannot be read is reported as a failure below.
			if end.Status == "Success" {
				return 0, io.EOF
			}
			if end.Reason == "NonZeroExitCode" {
				return 0, &ExitError{Message: string(bytes.TrimSpace(c.stderr))}
			}
			return 0, fmt.Errorf("exec in a pod: %s", end.Message)
		}
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (c *execConn) Close() error { return c.ws.CloseNow() }
