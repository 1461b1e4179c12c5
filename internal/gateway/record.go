package gateway

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/store"
)

// maxRecordedName keeps a caller from filling the log through a name.
const maxRecordedName = 512

// record adds a finished request to the activity log. Completions and polls of
// a task come with every keystroke or second, and are left out.
func (g *Gateway) record(ctx context.Context, c *Caller, r Request, t *target, began time.Time, result wire.Object, err error) {
	if r.Method == wire.Complete || r.Method == wire.GetTask || t.server == nil && t.asked == "" {
		return
	}
	if err == nil && t.entry != nil && t.server.IsBuiltin() && g.roster.Load().builtin.tools[t.name].Relays {
		return
	}
	size := g.activity.ExcerptSize()
	call := store.Call{
		At: began, DurationUS: time.Since(began).Microseconds(), User: c.UserName, TokenID: c.TokenID,
		Method: clipName(r.Method), Tool: clipName(cmp.Or(t.name, t.asked)), Outcome: store.OutcomeOK, Decision: t.decision,
		Arguments: string(textfile.Clip(r.Params.Get("arguments"), size)),
	}
	if t.server != nil {
		call.Server = t.server.Name
	}
	switch {
	case err == nil && wire.IsTrue(result.Get("isError")):
		call.Outcome = store.OutcomeError
	case err == nil:
	case ctx.Err() != nil:
		call.Outcome = store.OutcomeCancelled
	case fault.KindOf(err) == fault.Forbidden:
		call.Outcome = store.OutcomeDenied
	default:
		call.Outcome = store.OutcomeError
	}
	if err != nil {
		call.Result = strings.Clone(textfile.Clip(err.Error(), size))
	} else {
		call.Result = excerpt(result, size)
	}
	g.activity.Record(call)
}

func clipName(name string) string {
	if len(name) <= maxRecordedName {
		return name
	}
	return strings.Clone(textfile.Clip(name, maxRecordedName))
}

// excerpt returns the start of a result's encoding without copying the rest.
func excerpt(result wire.Object, size int) string {
	if result.Len() > size {
		result = slices.Clone(result)
		for i := range result {
			result[i].Value = textfile.Clip(result[i].Value, size)
		}
	}
	var buffer [256]byte
	return string(textfile.Clip(result.Append(buffer[:0]), size))
}
