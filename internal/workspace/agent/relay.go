package agent

import (
	"context"
	"io"
)

// Relay joins in and out to an agent's socket until either side ends. It writes
// a newline first, by which its caller knows that the agent is there. It is for
// a process's own standard streams: it does not wait for a read of in to return.
func Relay(ctx context.Context, socket string, in io.Reader, out io.Writer) error {
	conn, err := Dial(ctx, socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := io.WriteString(out, "\n"); err != nil {
		return err
	}
	ended := make(chan error, 2)
	pump := func(to io.Writer, from io.Reader) {
		_, err := io.Copy(to, from)
		ended <- err
	}
	go pump(conn, in)
	go pump(out, conn)
	select {
	case err = <-ended:
	case <-ctx.Done():
	}
	return err
}
