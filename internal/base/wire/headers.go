package wire

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// The HTTP headers of MCP, in Go's canonical form.
const (
	HeaderSession = "Mcp-Session-Id"
	HeaderVersion = "Mcp-Protocol-Version"
	HeaderMethod  = "Mcp-Method"
	HeaderName    = "Mcp-Name"
	HeaderParam   = "Mcp-Param-"
)

const base64Open, base64Close = "=?base64?", "?="

// EncodeHeader returns a value in a form that is safe in an HTTP header.
func EncodeHeader(value string) string {
	unsafe := strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' })
	if unsafe || value != strings.TrimSpace(value) || strings.HasPrefix(value, base64Open) && strings.HasSuffix(value, base64Close) {
		return base64Open + base64.StdEncoding.EncodeToString([]byte(value)) + base64Close
	}
	return value
}

// DecodeHeader undoes EncodeHeader, and reports whether it could.
func DecodeHeader(header string) (string, bool) {
	inside, opened := strings.CutPrefix(header, base64Open)
	inside, closed := strings.CutSuffix(inside, base64Close)
	if !opened || !closed {
		return header, !strings.ContainsFunc(header, func(r rune) bool { return r > '~' })
	}
	value, err := base64.StdEncoding.DecodeString(inside)
	return string(value), err == nil
}

// RoutingName returns the value that a request mirrors in Mcp-Name, if any.
func RoutingName(method string, params Object) (string, bool) {
	switch method {
	case CallTool, GetPrompt:
		return String(params.Get("name")), true
	case ReadResource:
		return String(params.Get("uri")), true
	case GetTask, UpdateTask, CancelTask:
		return String(params.Get("taskId")), true
	}
	return "", false
}

// A Mirror is a tool argument that a modern request repeats in a header.
type Mirror struct {
	Header string
	path   []string
}

// Mirrors returns the arguments that a tool's input schema marks with
// x-mcp-header, or an error if a mark breaks the specification's rules.
func Mirrors(schema Raw) ([]Mirror, error) {
	if !bytes.Contains(schema, []byte(`"x-mcp-header"`)) {
		return nil, nil
	}
	var mirrors []Mirror
	var walk func(schema Raw, path []string, reachable bool) error
	walk = func(schema Raw, path []string, reachable bool) error {
		var errs []error
		for element := range Elements(schema) {
			errs = append(errs, walk(element, nil, false))
		}
		for m := range members(schema) {
			switch m.Name() {
			case "x-mcp-header":
				name := String(m.Value)
				header := http.CanonicalHeaderKey(HeaderParam + name)
				switch {
				case !reachable || len(path) == 0:
					return fmt.Errorf("x-mcp-header %q is not on a plain property", name)
				case !httpguts.ValidHeaderFieldName(name):
					return fmt.Errorf("x-mcp-header %q is not a valid header name", name)
				case !isPrimitive(Get(schema, "type")):
					return fmt.Errorf("x-mcp-header %q is not on a string, integer or boolean", name)
				case slices.ContainsFunc(mirrors, func(m Mirror) bool { return m.Header == header }):
					return fmt.Errorf("x-mcp-header %q is used twice", name)
				}
				mirrors = append(mirrors, Mirror{Header: header, path: path})
			case "properties":
				for p := range members(m.Value) {
					errs = append(errs, walk(p.Value, append(slices.Clip(path), p.Name()), reachable))
				}
			case "default", "const", "enum", "examples": // Data, not schemas.
			default:
				errs = append(errs, walk(m.Value, nil, false))
			}
		}
		return errors.Join(errs...)
	}
	if err := walk(schema, nil, true); err != nil {
		return nil, err
	}
	return mirrors, nil
}

func isPrimitive(schemaType Raw) bool {
	types := append(slices.Collect(Elements(schemaType)), schemaType)
	return slices.ContainsFunc(types, func(t Raw) bool {
		return slices.Contains([]string{"string", "integer", "boolean"}, String(t))
	})
}

// Value returns the mirrored argument as text, if the call has it.
func (m Mirror) Value(arguments Raw) (string, bool) {
	switch raw := Get(arguments, m.path...); raw.Kind() {
	case '"':
		return String(raw), true
	case '0', 't', 'f':
		return string(raw), true
	}
	return "", false
}

// Check verifies that a request's headers agree with its arguments.
func (m Mirror) Check(h http.Header, arguments Raw) *Error {
	want, expected := m.Value(arguments)
	if !expected && h[m.Header] == nil {
		return nil
	}
	if Get(arguments, m.path...).Kind() == '0' {
		sent, err := strconv.ParseFloat(h.Get(m.Header), 64)
		if n, _ := strconv.ParseFloat(want, 64); err == nil && n == sent {
			return nil
		}
	}
	return CheckHeader(h, m.Header, want)
}

// CheckHeader verifies that a request has a header once, with this value.
func CheckHeader(h http.Header, name, want string) *Error {
	if len(h[name]) != 1 {
		return Errorf(CodeHeaderMismatch, "the request needs exactly one %s header", name)
	}
	if got, ok := DecodeHeader(h[name][0]); !ok || got != want {
		return Errorf(CodeHeaderMismatch, "the %s header does not match the request's body", name)
	}
	return nil
}
