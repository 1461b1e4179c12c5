package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/base/wire"
)

// A load is callers that each repeat one request on a connection of their own.
type load struct {
	method, tool, arguments string
	expect                  string // is in every answer
	modern                  bool
	callers                 int
}

type result struct{ median, cpuPerCall float64 }

// run makes requests for a time, and at least one for each caller.
func (l load) run(ctx context.Context, g *gateway, length time.Duration) (result, error) {
	callers := make([]*caller, l.callers)
	for i := range callers {
		c, err := l.connect(g)
		if err != nil {
			return result{}, err
		}
		defer c.conn.Close()
		callers[i] = c
	}
	before, err := g.cpuMicros()
	times, errs := make([][]time.Duration, l.callers), make([]error, l.callers)
	deadline := time.Now().Add(length)
	var wg sync.WaitGroup
	for i, c := range callers {
		wg.Go(func() {
			for began := time.Now(); errs[i] == nil && (times[i] == nil || began.Before(deadline)); began = time.Now() {
				errs[i] = errors.Join(c.exchange(l.expect), ctx.Err())
				times[i] = append(times[i], time.Since(began))
			}
		})
	}
	wg.Wait()
	time.Sleep(100 * time.Millisecond) // The activity log's last batch is part of the cost.
	after, errAfter := g.cpuMicros()
	all := slices.Concat(times...)
	slices.Sort(all)
	return result{median: float64(all[len(all)/2]) / 1e3, cpuPerCall: (after - before) / float64(len(all))}, errors.Join(append(errs, err, errAfter)...)
}

// A caller writes prepared bytes, since http.Client costs more than a gateway.
type caller struct {
	conn    net.Conn
	reader  *bufio.Reader
	request []byte
	answer  bytes.Buffer
	session string
}

// connect opens one caller's connection, and prepares the bytes of its request.
func (l load) connect(g *gateway) (*caller, error) {
	u, err := url.Parse(g.url)
	if err != nil {
		return nil, err
	}
	conn, err := net.Dial("tcp", u.Host)
	if err != nil {
		return nil, err
	}
	c := &caller{conn: conn, reader: bufio.NewReaderSize(conn, 64<<10)}
	prepare := func(method, params, headers string) {
		body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{%s}}`, method, params)
		c.request = fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\n"+
			"Accept: application/json, text/event-stream\r\nContent-Length: %d\r\n%s\r\n%s", u.RequestURI(), u.Host, g.token, len(body), headers, body)
	}
	name, params := g.prefix+l.tool, ""
	if l.tool != "" {
		params = fmt.Sprintf(`"name":%q,"arguments":%s`, name, l.arguments)
	}
	if l.modern {
		prepare(l.method, fmt.Sprintf(`%s,"_meta":{%q:%q,%q:{}}`, params, wire.MetaVersion, wire.Modern, wire.MetaCapabilities),
			fmt.Sprintf("Mcp-Protocol-Version: %s\r\nMcp-Method: %s\r\nMcp-Name: %s\r\n", wire.Modern, l.method, name))
		return c, nil
	}
	prepare(wire.Initialize, `"protocolVersion":"`+wire.LatestLegacy+`","capabilities":{}`, "")
	err = c.exchange("protocolVersion")
	prepare(l.method, params, fmt.Sprintf("Mcp-Protocol-Version: %s\r\nMcp-Session-Id: %s\r\n", wire.LatestLegacy, c.session))
	return c, err
}

func (c *caller) exchange(expect string) error {
	if _, err := c.conn.Write(c.request); err != nil {
		return err
	}
	resp, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	c.session = resp.Header.Get(wire.HeaderSession)
	c.answer.Reset()
	if _, err := c.answer.ReadFrom(resp.Body); err != nil || !bytes.Contains(c.answer.Bytes(), []byte(expect)) {
		return errors.Join(err, fmt.Errorf("%s: %.300s", resp.Status, c.answer.Bytes()))
	}
	return nil
}

// recovery kills a gateway's child, and times how soon a call works again.
func (g *gateway) recovery(ctx context.Context) (time.Duration, error) {
	c, err := load{method: wire.CallTool, tool: "echo", arguments: "{}"}.connect(g)
	if err != nil {
		return 0, err
	}
	defer c.conn.Close()
	if err := c.exchange(`"pid"`); err != nil {
		return 0, err
	}
	pid, _ := wire.ParseInt(wire.Get(c.answer.Bytes(), "result", "pid"))
	child, err := os.FindProcess(int(pid))
	if err != nil {
		return 0, err
	}
	killed := time.Now()
	if err := child.Kill(); err != nil {
		return 0, err
	}
	for ctx.Err() == nil && time.Since(killed) < 10*time.Second {
		if c.exchange(`"pid"`) == nil && !bytes.Equal(wire.Get(c.answer.Bytes(), "result", "pid"), wire.Int(pid)) {
			return time.Since(killed), nil
		}
	}
	return 0, errors.New("the server did not come back")
}
