package operation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/script"
)

// defaultScriptTime is a script's timeout unless it asks for another.
const defaultScriptTime = 30 * time.Second

// A Script is JavaScript that calls tools.
type Script struct {
	Script    string `json:"script" jsonschema:"The body of an async JavaScript function."`
	TimeoutMS int64  `json:"timeout_ms,omitempty" jsonschema:"By default 30000."`
	Risk      string `json:"risk,omitempty" jsonschema:"The most that its calls may do, as with call_tool_*. By default destructive."`
}

// insideScript marks the context of a script's calls.
type insideScript struct{}

func declareRunScript(s *Set, results *keptResults) Op[Script, wire.Object] {
	running := &runningScripts{byUser: map[string]int{}}
	spec := Spec{Name: "run a script", Right: access.Use, Tool: gatewayTool(gateway.ScriptTool), Binding: access.BoundByName}
	return declare(s, spec, func(ctx context.Context, c Caller, in Script) (wire.Object, error) {
		limits := s.Limits()
		switch most := time.Duration(limits.ScriptTimeout).Milliseconds(); {
		case ctx.Value(insideScript{}) != nil:
			return nil, fault.Invalid.Errorf("a script cannot run another script: write the other as a function")
		case in.TimeoutMS < 0 || in.TimeoutMS > most:
			return nil, fault.Invalid.Errorf("timeout_ms must be from 1 to %d (limits.scriptTimeout)", most)
		case !running.add(c.UserID, 1, limits.ScriptsPerUser):
			return nil, fault.Exhausted.Errorf("you have %d scripts running (limits.scriptsPerUser): wait for one to end", limits.ScriptsPerUser)
		}
		defer running.add(c.UserID, -1, math.MaxInt)

		host := &scriptHost{gateway: s.services.Gateway, caller: c, limits: limits, maxRisk: catalog.Destroys}
		if in.Risk != "" {
			host.maxRisk = catalog.Reads + catalog.Risk(slices.Index(catalog.RiskNames, in.Risk))
		}
		outcome, err := s.services.Scripts.Run(context.WithValue(ctx, insideScript{}, true), in.Script, scriptLimits(in, limits), host)
		if err := cmp.Or(context.Cause(ctx), err); err != nil {
			return nil, err
		}
		return results.cut(ownerOf(c), scriptResult(outcome), int(limits.ResultSize)), nil
	})
}

func scriptLimits(in Script, limits config.Limits) script.Limits {
	return script.Limits{
		Time:        cmp.Or(time.Duration(in.TimeoutMS)*time.Millisecond, defaultScriptTime),
		TotalTime:   time.Duration(limits.ScriptTimeout),
		MemoryBytes: int(limits.ScriptMemory),
		OutputBytes: int(limits.ScriptOutput),
		Calls:       limits.ScriptCalls,
		CallsAtOnce: limits.ScriptCallsAtOnce,
	}
}

// runningScripts counts each user's.
type runningScripts struct {
	mu     sync.Mutex
	byUser map[string]int
}

// add changes a user's count, unless that would pass a limit.
func (r *runningScripts) add(userID string, n, limit int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byUser[userID]+n > limit {
		return false
	}
	if r.byUser[userID] += n; r.byUser[userID] == 0 {
		delete(r.byUser, userID)
	}
	return true
}

// scriptResult puts an outcome as a model reads it: the value or the failure, and then what was printed.
func scriptResult(outcome script.Outcome) wire.Object {
	result := wire.TextResult(cmp.Or(outcome.Value, "[the script returned nothing]"))
	if outcome.Failure != "" {
		where := ""
		if outcome.Line > 0 {
			where = fmt.Sprint(" on line ", outcome.Line)
		}
		result = wire.ErrorResult(fmt.Sprintf("The script failed%s: %s\n%s", where, outcome.Failure, describeCalls(outcome.Calls)))
	}
	if outcome.Log != "" {
		result = withText(result, "[console]\n"+outcome.Log)
	}
	return result
}

// describeCalls lists a script's calls by their numbers, with each run of like ones on one line.
func describeCalls(calls []script.Call) string {
	if len(calls) == 0 {
		return "It had made no call."
	}
	lines := []string{"Its calls, which are not undone:"}
	for first := 0; first < len(calls); {
		last := first
		for last+1 < len(calls) && calls[last+1] == calls[first] {
			last++
		}
		numbers := fmt.Sprint(first + 1)
		if last > first {
			numbers = fmt.Sprintf("%d to %d", first+1, last+1)
		}
		lines = append(lines, fmt.Sprintf("%s: %.100s %s", numbers, calls[first].Name, calls[first].State))
		first = last + 1
	}
	return strings.Join(lines, "\n")
}

// A scriptHost makes a script's calls as the script's caller.
type scriptHost struct {
	gateway *gateway.Gateway
	caller  Caller
	limits  config.Limits
	maxRisk catalog.Risk
	// telling is held while the caller is told something, since they expect one call at a time.
	telling sync.Mutex
}

// Search implements script.Host.
func (h *scriptHost) Search(ctx context.Context, query string) ([]byte, error) {
	found, err := searchTools(ctx, h.gateway, h.caller, SearchQuery{Query: query})
	return wire.Marshal(found.Tools), err
}

// Call implements script.Host.
func (h *scriptHost) Call(ctx context.Context, name string, arguments []byte, waiting func(bool)) ([]byte, error) {
	if err := checkArguments(arguments, h.limits); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	caller, endWait := h.innerCaller(waiting)
	defer endWait()
	h.progress("Calling " + name)
	// Several calls cannot report their progress under the script's one token.
	meta := h.caller.meta.Without("progressToken")
	result, err := relay(ctx, h.gateway, caller, gateway.Relayed{Name: name, Arguments: arguments, Meta: meta, MaxRisk: h.maxRisk, IsScripted: true})
	switch {
	case err != nil && ctx.Err() == nil && fault.KindOf(err) == fault.Internal:
		slog.Error("a script's call failed", "name", name, "error", err)
		return nil, errors.New("the call failed inside Patchbay; its log has the cause")
	case err != nil:
		return nil, err
	case wire.IsTrue(result.Get("isError")):
		return nil, fmt.Errorf("%s: %s", name, wire.ResultText(result))
	}
	return result.Raw(), nil
}

// innerCaller returns the caller for one call. While that waits for a person's
// approval it says so to waiting. endWait is to be called when the call has ended.
func (h *scriptHost) innerCaller(waiting func(bool)) (caller *gateway.Caller, endWait func()) {
	outer, isWaiting := h.caller.Caller, false
	inner := *outer
	inner.Parked = func(approvalID string) {
		if isWaiting != (approvalID != "") {
			isWaiting = !isWaiting
			waiting(isWaiting)
		}
		if isWaiting {
			h.progress("Waiting for a person to run: patchbay approvals approve " + approvalID)
		}
		if outer.Parked != nil {
			h.tell(func() { outer.Parked(approvalID) })
		}
	}
	if outer.Denied != nil {
		inner.Denied = func() { h.tell(outer.Denied) }
	}
	return &inner, func() {
		if isWaiting {
			waiting(false)
		}
	}
}

func (h *scriptHost) progress(message string) {
	if h.caller.Progress != nil {
		h.tell(func() { h.caller.Progress(message) })
	}
}

func (h *scriptHost) tell(f func()) {
	h.telling.Lock()
	defer h.telling.Unlock()
	f()
}
