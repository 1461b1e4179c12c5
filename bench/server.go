package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"

	"github.com/patchbay/patchbay/internal/base/wire"
)

// runServer is a legacy server that does as little as it can. Its arguments are
// a number of tools and, for HTTP, an address.
func runServer(args []string) error {
	count, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	tools := []wire.Raw{tool("echo"), tool("blob")}
	for i := len(tools); i < count; i++ {
		tools = append(tools, tool(fmt.Sprint("tool_", i)))
	}
	list := wire.Object{wire.Field("tools", wire.Array(tools...))}
	blob := wire.TextResult(strings.Repeat("a quick red fox ", 1<<16))
	pid := wire.Int(int64(os.Getpid()))

	answer := func(line []byte) []byte {
		request := wire.Split(line)
		m := wire.Message{ID: request.Get("id")}
		switch method := wire.String(request.Get("method")); {
		case m.ID == nil:
			return nil
		case method == wire.Initialize:
			m.Result = wire.Split(wire.Raw(`{"protocolVersion":"` + wire.LatestLegacy + `","capabilities":{"tools":{}}}`))
		case method == wire.ListTools:
			m.Result = list
		case method != wire.CallTool:
			m.Error = wire.Errorf(wire.CodeMethodNotFound, "method not found")
		case wire.String(request.Get("params", "name")) == "blob":
			m.Result = blob
		default:
			m.Result = wire.TextResult(wire.String(request.Get("params", "arguments", "text"))).With("pid", pid)
		}
		return m.Encode()
	}
	if len(args) > 1 {
		return servePosts(args[1], func(body []byte) ([]byte, error) { return answer(body), nil })
	}
	for lines := wire.NewLineReader(os.Stdin, 64<<10, 1<<30); err == nil; {
		var line []byte
		line, err = lines.Next()
		if err == nil {
			_, err = os.Stdout.Write(answer(line))
		}
	}
	return nil
}

// tool returns a definition of about 800 bytes, which is usual for real ones.
func tool(name string) wire.Raw {
	var properties wire.Object
	for _, property := range []string{"owner", "project", "query", "state", "label", "cursor"} {
		properties = properties.With(property,
			fmt.Appendf(nil, `{"type":"string","description":"The %s that the records of %s must have."}`, property, name))
	}
	return fmt.Appendf(nil,
		`{"name":%q,"description":"Finds the records of %[1]s that match, and returns a page of them with their owners, states and dates.",`+
			`"inputSchema":{"type":"object","properties":%s},"annotations":{"readOnlyHint":true}}`, name, properties.Raw())
}

func servePosts(address string, answer func(body []byte) ([]byte, error)) error {
	return http.ListenAndServe(address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			w.WriteHeader(http.StatusMethodNotAllowed)
			return
		}
		body, err := io.ReadAll(r.Body)
		if err == nil {
			body, err = answer(body)
		}
		switch {
		case err != nil:
			http.Error(w, err.Error(), http.StatusBadGateway)
		case body == nil:
			w.WriteHeader(http.StatusAccepted)
		default:
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Content-Length", strconv.Itoa(len(body)))
			_, _ = w.Write(body) // The load notices a failure.
		}
	}))
}
