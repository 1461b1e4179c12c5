package main

import (
	"bytes"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/patchbay/patchbay/internal/base/wire"
)

// runRelay is the floor: the least that a gateway on net/http can do. It checks
// nothing, knows no MCP, and changes only ids. upstream is a URL or a command.
func runRelay(address string, upstream []string) error {
	if strings.HasPrefix(upstream[0], "http://") {
		client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}
		return servePosts(address, func(body []byte) ([]byte, error) {
			resp, err := client.Post(upstream[0], "application/json", bytes.NewReader(body))
			if err != nil {
				return nil, err
			}
			defer resp.Body.Close()
			return io.ReadAll(resp.Body)
		})
	}

	child := exec.Command(upstream[0], upstream[1:]...)
	stdin, err := child.StdinPipe()
	if err != nil {
		return err
	}
	stdout, err := child.StdoutPipe()
	if err != nil {
		return err
	}
	if err := child.Start(); err != nil {
		return err
	}
	var waiting sync.Map // of id to chan []byte
	go func() {
		lines := wire.NewLineReader(stdout, 64<<10, 1<<30)
		for line, err := lines.Next(); err == nil; line, err = lines.Next() {
			if caller, ok := waiting.LoadAndDelete(string(wire.Get(line, "id"))); ok {
				caller.(chan []byte) <- line
			}
		}
	}()
	withID := func(message []byte, id wire.Raw) []byte {
		before, after := wire.SplitAround(message, "id")
		return bytes.Join([][]byte{before, id, after, []byte("\n")}, nil)
	}
	var lastID atomic.Int64
	return servePosts(address, func(body []byte) ([]byte, error) {
		id, answered := wire.Int(lastID.Add(1)), make(chan []byte, 1)
		waiting.Store(string(id), answered)
		if _, err := stdin.Write(withID(body, id)); err != nil {
			return nil, err
		}
		return withID(<-answered, wire.Get(body, "id")), nil
	})
}
