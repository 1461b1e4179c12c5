package script

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var roomy = Limits{Time: time.Minute, TotalTime: 2 * time.Minute, MemoryBytes: 64 << 20, OutputBytes: 1 << 20, Calls: 20, CallsAtOnce: 3}

// A testHost has the tools echo, fail, hang, ask and meet.
type testHost struct {
	// full is closed once as many calls of meet are under way as may be.
	full         chan struct{}
	inside, most atomic.Int32
}

func (h *testHost) Call(ctx context.Context, name string, arguments []byte, waiting func(bool)) ([]byte, error) {
	switch name {
	case "fail":
		return nil, errors.New("it was refused")
	case "ask":
		waiting(true)
		defer waiting(false)
		fallthrough
	case "hang":
		<-ctx.Done()
		return nil, ctx.Err()
	case "meet":
		now := h.inside.Add(1)
		defer h.inside.Add(-1)
		if now >= int32(roomy.CallsAtOnce) && h.most.Swap(max(now, h.most.Load())) == 0 {
			close(h.full)
		}
		<-h.full
	}
	return arguments, nil
}

func (*testHost) Search(_ context.Context, query string) ([]byte, error) {
	return fmt.Appendf(nil, `[{"name": %q}]`, query), nil
}

func newRunner(t testing.TB) *Runner {
	r := new(Runner)
	t.Cleanup(r.Close)
	return r
}

func run(t testing.TB, r *Runner, script string, limits Limits) Outcome {
	t.Helper()
	host := &testHost{full: make(chan struct{})}
	outcome, err := r.Run(t.Context(), script, limits, host)
	if err != nil {
		t.Fatal(err)
	}
	if most := int(host.most.Load()); most > limits.CallsAtOnce {
		t.Errorf("%d calls ran at once", most)
	}
	return outcome
}

func TestWhatAScriptReturns(t *testing.T) {
	r := newRunner(t)
	for script, want := range map[string]string{
		`return "plain \"text\" <é😀>" // a comment`: `plain "text" <é😀>`,
		``: ``,
		`return [decodeURIComponent(escape(atob("w6\nk="))), btoa("\xff\x00")]`:                                          `["é","/wA="]`,
		`const {a} = await call("echo", {a: [1, null]}); return {a, m: new Map([["k", new Set([2])]])}`:                  `{"a":[1,null],"m":{"k":[2]}}`,
		`return (await Promise.all([1, 2, 3, 4, 5, 6, 7].map(n => call("meet", {n})))).map(r => r.n)`:                    `[1,2,3,4,5,6,7]`,
		`try { await call("fail") } catch (e) { return e.message }`:                                                      `it was refused`,
		`const p = call("echo", {n: 1}); await null; return [search("a")[0].name, (await search("b"))[0].name, await p]`: `["a","b",{"n":1}]`,
		`await new Promise(done => setTimeout(done, 1)); clearTimeout(setTimeout(() => { throw 1 }, 1e12)); return 1`:    `1`,

		`const {id} = await call("echo", {id: 9007199254740993n}); return [typeof id, id + 1n]`: `["bigint",9007199254740994]`,

		`return JSON.stringify(JSON.parse('[-12345678901234567890123, "12345678901234567", 0.1234567890123456, 9007199254740991]'))`: `[-12345678901234567890123,"12345678901234567",0.1234567890123456,9007199254740991]`, //nolint:lll // Both halves are data.

		`return [typeof require, typeof process, typeof fetch].join()`:                           `undefined,undefined,undefined`,
		"return eval('1\\n//# sourceMappingURL=missing.map')\n//# sourceMappingURL=missing.map":  `1`,
		`for (let i = 0; i < 300; i++) "x".repeat(1 << 20); return "garbage is not kept memory"`: `garbage is not kept memory`,
	} {
		if got := run(t, r, script, roomy); got.Value != want || got.Failure != "" {
			t.Errorf("%s\ngave %+v, want %s", script, got, want)
		}
	}
	got := run(t, r, `console.log("a", {b: 1n}, undefined, new Error("c")); [1, 2].forEach(async n => console.log(await call("echo", {})))`, roomy)
	if got.Log != "a {\"b\":1} undefined Error: c\n{}\n{}\n" || got.Failure != "" {
		t.Errorf("printing gave %+v", got)
	}
}

func TestAFailureSaysWhereAndWhy(t *testing.T) {
	r := newRunner(t)
	for _, c := range []struct {
		script, failure string
		line            int
	}{
		{script: "let a = 1\r\nlet b = ;\n", failure: "SyntaxError: Unexpected token ;", line: 2},
		{script: "\nlet a; let a", failure: "SyntaxError: Identifier 'a' has already been declared", line: 2},
		{script: "if (true) {", failure: "SyntaxError", line: 1},
		{script: "await call('echo')\n\nnull.x", failure: "TypeError", line: 3},
		{script: "\nJSON.parse('script:9:9')", failure: "SyntaxError", line: 2},
		{script: "throw {code: 7}", failure: `{"code":7}`},
		{script: "\ncall('fail'); return 1", failure: "it was refused", line: 2},
		{script: "\nawait call('echo', {id: 9007199254740993})", failure: "as a BigInt", line: 2},
		{script: "return [call('echo')]", failure: "await it first"},
		{script: "await new Promise(() => {})", failure: "nothing will settle"},
		{script: "\nconst f = () => 1 + f(); f()", failure: "deep", line: 2},
		{script: "\nfor (;;) try { await call('echo') } catch {}", failure: "limits.scriptCalls", line: 2},
		{script: "\nfor (;;) console.log('x'.repeat(1000))", failure: "limits.scriptOutput", line: 2},
		{script: "return 'x'.repeat(2 << 20)", failure: "limits.scriptOutput"},
	} {
		if got := run(t, r, c.script, roomy); !strings.Contains(got.Failure, c.failure) || got.Line != c.line {
			t.Errorf("%s\nfailed on line %d with %q, want line %d and %q", c.script, got.Line, got.Failure, c.line, c.failure)
		}
	}
	got := run(t, r, "await call('echo')\nawait call('fail')\nawait call('never')", roomy)
	if want := []Call{{Name: "echo", State: Succeeded}, {Name: "fail", State: Failed}}; got.Line != 2 || !slices.Equal(got.Calls, want) {
		t.Errorf("got %+v", got)
	}
}

func TestARunawayScriptFailsAlone(t *testing.T) {
	r := newRunner(t)
	for _, script := range []string{
		`const kept = []; for (;;) kept.push("x".repeat(1 << 16) + kept.length)`,
		`new Uint8Array(1 << 30).fill(1); for (;;);`,
	} {
		if got := run(t, r, script, roomy); !strings.Contains(got.Failure, "limits.scriptMemory") {
			t.Errorf("%s gave %+v", script, got)
		}
	}
	short := roomy
	short.Time = 100 * time.Millisecond
	for _, script := range []string{`for (;;) try { for (;;); } catch {}`, `/^(?=a)(a+)+$/.test("a".repeat(60) + "b")`, `await call("hang")`} {
		if got := run(t, r, script, short); !strings.Contains(got.Failure, "timeout_ms") {
			t.Errorf("%s gave %+v", script, got)
		}
	}
	if got := run(t, r, `return 1`, roomy); got.Value != "1" {
		t.Errorf("the next script gave %+v", got)
	}
}

func TestTheClockStandsStillWhileAPersonIsAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, ranOut := time.Now(), make(chan struct{})
		c := startClock(3*time.Second, func() { close(ranOut) })
		for _, isHeld := range []bool{true, true, false, false} {
			time.Sleep(time.Second)
			c.hold(isHeld)
		}
		<-ranOut
		if took := time.Since(start); took != 6*time.Second {
			t.Errorf("it ran out after %s", took)
		}
	})
}

// cancellingHost cancels the script as its first call begins.
type cancellingHost struct {
	testHost
	cancel func()
}

func (h *cancellingHost) Call(ctx context.Context, name string, arguments []byte, waiting func(bool)) ([]byte, error) {
	h.cancel()
	return h.testHost.Call(ctx, name, arguments, waiting)
}

func TestACallThatIsCutOffMayHaveRun(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	got, err := newRunner(t).Run(ctx, `await call("ask")`, roomy, &cancellingHost{cancel: cancel})
	if err != nil || got.Failure == "" || !slices.Equal(got.Calls, []Call{{Name: "ask", State: Interrupted}}) {
		t.Errorf("got %+v, %v", got, err)
	}
}
