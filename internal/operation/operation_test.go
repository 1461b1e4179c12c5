package operation

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway/gatewaytest"
	"github.com/patchbay/patchbay/internal/store"
)

type greeting struct {
	Name string `json:"name"`
}

// declareGreeting declares an operation that does the work of a tool, and counts its runs.
func declareGreeting(rig *gatewaytest.Rig, runs *int) Op[greeting, string] {
	set := &Set{services: Services{Gateway: rig.Gateway}}
	spec := Spec{Name: "greet", Right: access.Use, Tool: gatewayTool("greet")}
	return declare(set, spec, func(_ context.Context, _ Caller, in greeting) (string, error) {
		*runs++
		if in.Name == "broken" {
			return "", errors.New("open /secret/path")
		}
		return "hello " + in.Name, nil
	})
}

func TestDoIsDecidedAndLoggedAsItsTool(t *testing.T) {
	rig := gatewaytest.Start(t, `{"rules": [{"tool": "patchbay/greet", "when": "args.name == '<eve>'", "action": "deny"}]}`)
	var runs int
	op := declareGreeting(rig, &runs)
	for _, name := range []string{"ann", "<eve>", "broken"} {
		_, _ = op.Do(t.Context(), By(rig.Admin), greeting{Name: name}) // The log shows how each went.
	}
	if out, err := op.Read(t.Context(), By(rig.Admin), greeting{Name: "bob"}); err != nil || out != "hello bob" {
		t.Errorf("a reading gave %q: %v", out, err)
	}
	calls, err := rig.Activity.Calls(t.Context(), rig.Admin, store.CallFilter{Tool: "greet", Limit: 10})
	var logged []string
	for _, call := range slices.Backward(calls) {
		logged = append(logged, fmt.Sprint(call.Arguments, " ", call.Outcome, " ", call.Decision, " ", strings.Contains(call.Result, "secret")))
	}
	want := []string{`{"name":"ann"} ok  false`, `{"name":"<eve>"} denied denied by rule 1 false`, `{"name":"broken"} error  false`}
	if err != nil || runs != 3 || !slices.Equal(logged, want) {
		t.Errorf("after %d runs the log has %q: %v", runs, logged, err)
	}
}

func TestARuleThatAsksParksDoAndRefusesRead(t *testing.T) {
	rig := gatewaytest.Start(t, `{"rules": [{"tool": "patchbay/greet", "action": "ask"}]}`)
	var runs int
	op := declareGreeting(rig, &runs)
	if _, err := op.Read(t.Context(), By(rig.Admin), greeting{}); fault.KindOf(err) != fault.Forbidden || runs != 0 {
		t.Errorf("a reading ran %d times: %v", runs, err)
	}
	var approver sync.WaitGroup
	defer approver.Wait()
	approver.Go(func() {
		for range rig.Approvals.Changed().Changes(t.Context(), 0) {
			if parked, _ := rig.Approvals.List(); len(parked) == 1 {
				if err := rig.Approvals.Answer(rig.Admin, parked[0].ID, true); err != nil {
					t.Error(err)
				}
				return
			}
		}
	})
	if out, err := op.Do(t.Context(), By(rig.Admin), greeting{Name: "ann"}); err != nil || out != "hello ann" {
		t.Errorf("the approved operation gave %q: %v", out, err)
	}
}

func TestTheRulesSeeAnAttachAsTheCommandThatItRuns(t *testing.T) {
	for want, attach := range map[string]Attach{
		`{"workspace":"w","command":"rm -r x"}`: {Workspace: "w", Argv: []string{"rm", "-r", "x"}},
		`{"workspace":"w","command":"a > b"}`:   {Workspace: "w", Script: "a > b"},
		`{"command":"sh"}`:                      {},
	} {
		if got := string(Encode(attach)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestACutResultIsReadBackWholeByItsOwnerAlone(t *testing.T) {
	results := &keptResults{replicaHandle: func(handle string) string { return handle }}
	owner, text := resultOwner{user: "ann"}, strings.Repeat("aé😀", 100)
	cut := results.cut(owner, wire.TextResult(text), 50)
	query := ResultQuery{Handle: regexp.MustCompile(`res_\w+`).FindString(string(cut.Raw()))}
	if _, err := results.read(resultOwner{user: "ann", chat: "c"}, query, 50); fault.KindOf(err) != fault.NotFound {
		t.Errorf("another caller's reading: %v", err)
	}
	var whole strings.Builder
	for {
		page, err := results.read(owner, query, 50)
		if err != nil || len(page.Text) > 50 || !utf8.ValidString(page.Text) {
			t.Fatalf("the page at %d is %q: %v", query.Offset, page.Text, err)
		}
		whole.WriteString(page.Text)
		query.Offset = page.NextOffset
		if query.Offset == 0 {
			break
		}
	}
	if whole.String() != text {
		t.Errorf("the pages add up to %q", whole.String())
	}
}
