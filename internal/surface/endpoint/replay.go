package endpoint

import (
	"maps"
	"slices"

	"github.com/patchbay/patchbay/internal/base/wire"
)

// replayID is the id of the requests that a bridge repeats.
const replayID = `"patchbay-replay"`

// A replay remembers the requests that shape a session. Only these are ever
// repeated, and none of them does anything but that.
type replay struct {
	initialize, setLevel *wire.Message
	subscribes           map[string]*wire.Message // by URI
	listens              map[string]*wire.Message // by id
	acknowledged         map[string]bool
}

// record remembers or forgets a client's message, if it changes how the session
// is set up.
func (r *replay) record(m *wire.Message) {
	again := &wire.Message{ID: wire.Raw(replayID), Method: m.Method, Params: m.Params}
	switch m.Method {
	case wire.Initialize:
		r.initialize = again
	case wire.SetLevel:
		r.setLevel = again
	case wire.Subscribe:
		put(&r.subscribes, wire.String(m.Params.Get("uri")), again)
	case wire.Unsubscribe:
		delete(r.subscribes, wire.String(m.Params.Get("uri")))
	case wire.Listen:
		put(&r.listens, string(m.ID), m)
	case wire.NotifyCancelled:
		r.forget(m.Params.Get("requestId"))
	}
}

func (r *replay) forget(listen wire.Raw) {
	delete(r.listens, string(listen))
	delete(r.acknowledged, string(listen))
}

func (r *replay) lines() (lines [][]byte) {
	messages := slices.AppendSeq([]*wire.Message{r.initialize, r.setLevel}, maps.Values(r.subscribes))
	for _, m := range slices.AppendSeq(messages, maps.Values(r.listens)) {
		if m != nil {
			lines = append(lines, m.Encode())
		}
	}
	return lines
}

// isReplayAnswer reports whether a message only answers a repetition.
func (r *replay) isReplayAnswer(envelope wire.Object) bool {
	switch id := envelope.Get("id"); wire.String(envelope.Get("method")) {
	case "":
		r.forget(id)
		return string(id) == replayID
	case wire.NotifyListening:
		listen := string(envelope.Get("params", "_meta", wire.MetaSubscription))
		before := r.acknowledged[listen]
		put(&r.acknowledged, listen, true)
		return before
	}
	return false
}
