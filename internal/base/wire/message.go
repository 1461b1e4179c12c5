// Package wire reads and writes JSON-RPC as MCP uses it, in every revision. It
// decodes only what routing needs, and leaves the rest as raw bytes, so unknown
// members, their order and big integers all survive.
package wire

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strconv"
)

// The JSON-RPC and MCP error codes.
const (
	CodeParse              = -32700
	CodeInvalidRequest     = -32600
	CodeMethodNotFound     = -32601
	CodeInvalidParams      = -32602
	CodeInternal           = -32603
	CodeResourceNotFound   = -32002 // legacy revisions only
	CodeHeaderMismatch     = -32020
	CodeMissingCapability  = -32021
	CodeUnsupportedVersion = -32022
)

// An Error is the error member of a response.
type Error struct {
	Code    int64  `json:"code"`
	Message string `json:"message"`
	Data    Raw    `json:"data,omitzero"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an Error without data.
func Errorf(code int64, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// A Message is a request, a notification or a response. Its members point into
// the bytes that it was parsed from.
type Message struct {
	ID     Raw // nil in a notification
	Method string
	Params Object
	Result Object
	Error  *Error
}

// IsRequest reports whether the message expects a response.
func (m *Message) IsRequest() bool { return m.Method != "" && m.ID != nil }

// IsResponse reports whether the message answers a request.
func (m *Message) IsResponse() bool { return m.Method == "" }

// Check verifies that data is one JSON value nested at most maxDepth deep, and
// rewrites it in place as a single line.
func Check(data Raw, maxDepth int) *Error {
	maxDepth = min(maxDepth, deepest)
	switch validate(data, maxDepth) {
	case tooDeep:
		return Errorf(CodeInvalidRequest, "the JSON is nested more than %d deep (limits.jsonDepth)", maxDepth)
	case malformed:
		return Errorf(CodeParse, "the message is not valid JSON")
	}
	flatten(data)
	return nil
}

// Parse reads one message, and keeps data. With an error it still returns the
// id and method if it can find them, so that the right party can be told.
func Parse(data Raw, maxDepth int) (*Message, *Error) {
	err := Check(data, maxDepth)
	var room [8]Member
	envelope, isNarrow := splitBounded(room[:0], data)
	m := &Message{Method: String(envelope.Get("method"))}
	id := envelope.Get("id")
	if isID(id) {
		m.ID = id
	}
	if err != nil {
		return m, err
	}
	if !isNarrow {
		return m, tooManyMembers()
	}
	if name, ok := envelope.Ambiguous("id", "method", "params", "result", "error"); ok {
		return m, ambiguous(name)
	}
	params, result, failure := envelope.Get("params"), envelope.Get("result"), envelope.Get("error")
	switch {
	case m.Method != "" && id != nil && m.ID == nil:
		return m, Errorf(CodeInvalidRequest, "a request's id must be a string or a number")
	case m.Method != "" && Present(params) && params[0] != '{':
		return m, Errorf(CodeInvalidParams, "params must be an object")
	case m.Method != "":
		m.Params, err = splitBody(params)
	case Present(failure):
		m.Error = ParseError(failure)
	case result != nil:
		m.Result, err = splitBody(result)
	default:
		return m, Errorf(CodeInvalidRequest, "the message must be an object with a method, a result or an error")
	}
	return m, err
}

func isID(id Raw) bool {
	kind := id.Kind()
	return (kind == '"' || kind == '0') && isValid(id)
}

// ParseError reads an error member, making what it can of a malformed one.
func ParseError(raw Raw) *Error {
	e := &Error{Code: CodeInternal, Message: cmp.Or(String(Get(raw, "message")), String(raw)), Data: Get(raw, "data")}
	if code, ok := ParseInt(Get(raw, "code")); ok {
		e.Code = code
	}
	return e
}

// ParseInt reads an integer, even one that a peer wrote as "7" or 7.0.
func ParseInt(raw Raw) (int64, bool) {
	n, err := strconv.ParseInt(string(bytes.TrimSuffix(bytes.Trim(raw, `"`), []byte(".0"))), 10, 64)
	return n, err == nil
}

// CheckRouting refuses a request in which a member that decides where it goes,
// or whether it may, could be read in two ways, or is too large to be read.
func (m *Message) CheckRouting() *Error {
	if m.Params.Len() > MaxValues {
		for _, name := range []string{"ref", "capabilities", "notifications"} {
			if err := CheckValues(name, m.Params.Get(name)); err != nil {
				return err
			}
		}
	}
	if name, ok := m.Params.Ambiguous("name", "uri", "arguments", "_meta", "ref", "task", "taskId", "requestState"); ok {
		return ambiguous(name)
	}
	if name, ok := m.Params.Meta().Ambiguous("progressToken", MetaVersion, MetaCapabilities, MetaLogLevel); ok {
		return ambiguous(name)
	}
	if name, ok := Split(m.Params.Get("ref")).Ambiguous("type", "name", "uri"); ok {
		return ambiguous(name)
	}
	return nil
}

func ambiguous(name string) *Error {
	return Errorf(CodeInvalidRequest, "the member %q appears twice or in another case", name)
}

// Encode returns the message as one line, with its line feed.
func (m *Message) Encode() []byte {
	b := make([]byte, 0, 48+len(m.ID)+len(m.Method)+m.Params.Len()+m.Result.Len())
	b = append(b, `{"jsonrpc":"2.0"`...)
	if m.ID != nil {
		b = append(append(b, `,"id":`...), m.ID...)
	} else if m.IsResponse() {
		b = append(b, `,"id":null`...)
	}
	switch {
	case m.Method != "":
		b = AppendQuote(append(b, `,"method":`...), m.Method)
		if m.Params != nil {
			b = m.Params.Append(append(b, `,"params":`...))
		}
	case m.Error != nil:
		b = append(append(b, `,"error":`...), Marshal(m.Error)...)
	default:
		b = m.Result.Append(append(b, `,"result":`...))
	}
	return append(b, '}', '\n')
}

// noCopySize is the size from which a value is cheaper to write than to copy.
const noCopySize = 32 << 10

// EncodeParts returns what Encode does, in pieces, without copying a large result.
func (m *Message) EncodeParts() (head, large, tail []byte) {
	i := slices.IndexFunc(m.Result, func(member Member) bool { return len(member.Value) >= noCopySize })
	if i < 0 || m.Error != nil || m.Method != "" {
		return m.Encode(), nil, nil
	}
	before := Message{ID: m.ID, Result: append(slices.Clone(m.Result[:i]), Member{name: m.Result[i].name})}
	head = before.Encode()
	tail = append(m.Result[i+1:].Append(nil), '}', '\n')
	if i+1 < len(m.Result) {
		tail[0] = ','
	} else {
		tail = tail[1:]
	}
	return head[:len(head)-len("}}\n")], m.Result[i].Value, tail
}

// Cancellation returns the notification that cancels a request.
func Cancellation(id Raw, reason string) *Message {
	return &Message{Method: NotifyCancelled, Params: Object{Field("requestId", id), Field("reason", Quote(reason))}}
}

// Batch yields the messages of a batch, or else data itself. Of a batch that is
// too long it yields only one more than MaxBatch.
func Batch(data Raw) iter.Seq[Raw] {
	return func(yield func(Raw) bool) {
		if data.Kind() != '[' || !isValid(data) {
			yield(data)
			return
		}
		count := 0
		for message := range Elements(data) {
			count++
			if !yield(message) || count > MaxBatch {
				return
			}
		}
	}
}
