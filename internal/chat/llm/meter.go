package llm

import (
	"cmp"

	"github.com/go-json-experiment/json"

	"github.com/patchbay/patchbay/internal/base/wire"
)

// A meter finds the usage in an answer that passes through the proxy, in any of the three APIs.
type meter struct {
	*exchange
	requestBytes int
	// reported is the reply's own usage, and besideReply what the provider used in addition.
	reported, besideReply Usage
	isComplete            bool
}

// readEvent takes note of one event's data, and reports whether that ends the reply.
func (m *meter) readEvent(data wire.Raw) (isLast bool, err error) {
	if string(data) == "[DONE]" {
		m.isComplete = true
		return true, nil
	}
	if !data.IsValid(lenient) {
		return false, nil
	}
	for _, holder := range []wire.Raw{data, wire.Get(data, "message"), wire.Get(data, "response")} {
		m.readUsage(holder)
	}
	switch wire.String(wire.Get(data, "type")) {
	case "message_stop", "response.completed", "response.incomplete", "response.failed":
		m.isComplete = true
		return true, nil
	}

	delta := wire.Get(data, "delta")
	size := len(wire.String(delta))
	for _, name := range []string{"text", "thinking", "partial_json"} {
		size += len(wire.String(wire.Get(delta, name)))
	}
	for choice := range wire.Elements(wire.Get(data, "choices")) {
		var fragment completionMessage
		_ = json.Unmarshal(wire.Get(choice, "delta"), &fragment, lenient) // The limit on the whole stream still holds.
		size += fragment.size()
	}
	return false, m.count(size)
}

// readAnswer takes note of an answer that is not streamed.
func (m *meter) readAnswer(answer wire.Raw) {
	m.written, m.isComplete = len(answer), true
	if answer.IsValid(lenient) {
		m.readUsage(answer)
	}
}

// readUsage reads the member "usage" of an object, if it has one.
func (m *meter) readUsage(holder wire.Raw) {
	usage := wire.Get(holder, "usage")
	switch {
	case !wire.Present(usage):
	case m.provider.Type == Anthropic:
		m.reported.updateFromMessages(usage)
		m.besideReply = cmp.Or(usageBesideReply(usage), m.besideReply)
	default:
		m.reported = usageFromOpenAI(usage)
	}
}

// usage returns what the provider reported, with an estimate for what it did not.
// Otherwise a client could hang up before the end of each reply, and pay nothing.
func (m *meter) usage() Usage {
	u := m.reported
	if u.Total() == u.Output {
		u.Input = int64(m.requestBytes / BytesPerToken)
	}
	estimate := int64(m.written / BytesPerToken)
	if m.isComplete {
		u.Output = cmp.Or(u.Output, estimate)
	} else {
		u.Output = max(u.Output, estimate)
	}
	return u.plus(m.besideReply)
}
