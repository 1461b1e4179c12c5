package script

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dop251/goja"
	"github.com/dop251/goja/parser"

	"github.com/patchbay/patchbay/internal/base/textfile"
)

// prelude is a function that is given the host's bindings, and defines what a script can use.
//
//go:embed prelude.js
var prelude string

const (
	// scriptName is the script's in stack traces.
	scriptName = "script"
	// maxCallDepth ends a recursion before it takes much memory.
	maxCallDepth = 5000
)

// scriptLine finds the script's line in a stack trace or a syntax error.
var scriptLine = regexp.MustCompile(`(?m)(?:^\tat (?:.* \()?` + scriptName + `:|^SyntaxError: .*\b` + scriptName + `:(?: Line )?)(\d+):\d+[ (\n]`)

// An interpreter is the child's side of a script. Only stop may be called from another goroutine.
type interpreter struct {
	vm      *goja.Runtime
	reports *json.Encoder
	limits  Limits
	answers chan order
	stopped context.Context
	cancel  context.CancelCauseFunc

	// start runs a script's function, and describe words what was thrown. The prelude gives both.
	start, describe goja.Callable
	// queued are the calls that wait for their turn, and running those that the daemon has.
	queued  []*request
	running map[int]*request
	// early are the answers that came while a search waited for its own.
	early []order
	// timers has the callbacks of the timers that have run out, and sleeping counts the others.
	timers   chan goja.Callable
	sleeping int
	// unhandled are the rejected promises that nothing has awaited.
	unhandled []*goja.Promise

	requests, printed int
}

// A request is a call that a script has asked for.
type request struct {
	report
	// settle is given the answer's error and result, as strings.
	settle goja.Callable
}

func newInterpreter(reports *json.Encoder) *interpreter {
	in := &interpreter{vm: goja.New(), reports: reports, running: map[int]*request{}, timers: make(chan goja.Callable)}
	reports.SetEscapeHTML(false)
	in.stopped, in.cancel = context.WithCancelCause(context.Background())
	in.vm.SetParserOptions(parser.WithDisableSourceMaps) // A comment could otherwise have a file read.
	in.vm.SetMaxCallStackSize(maxCallDepth)
	in.vm.SetPromiseRejectionTracker(func(p *goja.Promise, operation goja.PromiseRejectionOperation) {
		if operation == goja.PromiseRejectionReject {
			in.unhandled = append(in.unhandled, p)
		} else {
			in.unhandled = slices.DeleteFunc(in.unhandled, func(other *goja.Promise) bool { return other == p })
		}
	})
	// The prelude is part of the program, so nothing here can fail.
	value, _ := in.vm.RunScript("prelude", prelude)
	define, _ := goja.AssertFunction(value)
	bind := in.vm.ToValue
	defined, _ := define(goja.Undefined(),
		bind(in.call), bind(in.search), bind(in.print), bind(in.sleep), bind(markBigIntegers), bind(atob), bind(btoa))
	in.start, _ = goja.AssertFunction(defined.ToObject(in.vm).Get("start"))
	in.describe, _ = goja.AssertFunction(defined.ToObject(in.vm).Get("describe"))
	return in
}

// stop ends the script in a way that it cannot catch.
func (in *interpreter) stop(cause error) {
	in.cancel(cause)
	in.vm.Interrupt(context.Cause(in.stopped))
}

func (in *interpreter) send(r report) {
	_ = in.reports.Encode(r) // The daemon has gone, which ends this process.
}

// run runs a script, and reports how it ended.
func (in *interpreter) run(script string) {
	defer func() {
		if cause := recover(); cause != nil { // The interpreter panics at an allocation that is far too large.
			in.send(report{Kind: reportFailed, Text: fmt.Sprint("the interpreter gave up: ", cause)})
		}
	}()
	value, failure := in.evaluate(script)
	if failure == nil && in.printed+len(value) > in.limits.OutputBytes {
		failure = &scriptError{text: errTooMuchOutput(in.limits).Error()}
	}
	if failure == nil {
		in.send(report{Kind: reportReturned, Text: value})
		return
	}
	// Calls that are under way are left to finish, so that it is known whether they ran.
	for left := len(in.running) - len(in.early); left > 0 && in.stopped.Err() == nil; left-- {
		select {
		case <-in.answers:
		case <-in.stopped.Done():
		}
	}
	const maxFailure = 4 << 10
	in.send(report{Kind: reportFailed, Text: textfile.Clip(failure.text, maxFailure), Line: failure.line})
}

// A scriptError is why a script failed, and where.
type scriptError struct {
	text string
	line int
}

func lineIn(trace string) int {
	match := scriptLine.FindStringSubmatch(trace)
	if match == nil {
		return 0
	}
	line, _ := strconv.Atoi(match[1]) // It is all digits.
	return line
}

// evaluate runs a script until it has returned and the calls that it began have ended.
func (in *interpreter) evaluate(script string) (string, *scriptError) {
	// The script starts on the first line, so that lines keep their numbers.
	body, err := in.vm.RunScript(scriptName, "(async function () {"+script+"\n})")
	if err != nil {
		failure := in.explain(err)
		failure.line = min(failure.line, strings.Count(script, "\n")+1)
		return "", failure
	}
	started, err := in.start(goja.Undefined(), body)
	if err != nil {
		return "", in.explain(err)
	}
	outcome := started.Export().(*goja.Promise)
	for outcome.State() != goja.PromiseStateRejected {
		in.sendQueued()
		if len(in.running) == 0 && outcome.State() == goja.PromiseStateFulfilled {
			if len(in.unhandled) > 0 {
				return "", in.explainThrown(in.unhandled[0].Result())
			}
			return outcome.Result().String(), nil
		}
		if len(in.running) == 0 && in.sleeping == 0 {
			return "", &scriptError{text: "it awaits a promise that nothing will settle"}
		}
		if err := in.handleNextEvent(); err != nil {
			return "", in.explain(err)
		}
	}
	return "", in.explainThrown(outcome.Result())
}

func (in *interpreter) sendQueued() {
	for len(in.queued) > 0 && len(in.running) < in.limits.CallsAtOnce && in.stopped.Err() == nil {
		next := in.queued[0]
		in.queued, in.running[next.ID] = in.queued[1:], next
		in.send(next.report)
	}
}

// handleNextEvent waits for an answer or a timer, and lets the script act on it.
func (in *interpreter) handleNextEvent() (err error) {
	var answer order
	if len(in.early) > 0 {
		answer, in.early = in.early[0], in.early[1:]
	} else {
		select {
		case answer = <-in.answers:
		case callback := <-in.timers:
			in.sleeping--
			_, err = callback(goja.Undefined())
			return err
		case <-in.stopped.Done():
			return context.Cause(in.stopped)
		}
	}
	settle := in.running[answer.ID].settle
	delete(in.running, answer.ID)
	_, err = settle(goja.Undefined(), in.vm.ToValue(answer.Error), in.vm.ToValue(answer.Result))
	return err
}

// explain words an error of the interpreter itself.
func (in *interpreter) explain(err error) *scriptError {
	if interrupted, ok := errors.AsType[*goja.InterruptedError](err); ok {
		return &scriptError{text: fmt.Sprint(interrupted.Value()), line: lineIn(interrupted.String())}
	}
	if overflow, ok := errors.AsType[*goja.StackOverflowError](err); ok {
		return &scriptError{text: fmt.Sprintf("its functions call each other more than %d deep", maxCallDepth), line: lineIn(overflow.String())}
	}
	if thrown, ok := errors.AsType[*goja.Exception](err); ok {
		return &scriptError{text: syntaxPosition.ReplaceAllString(in.explainThrown(thrown.Value()).text, "$1"), line: lineIn(thrown.String())}
	}
	// It was stopped while it waited, most likely for its oldest call.
	failure := &scriptError{text: err.Error()}
	if len(in.running) > 0 {
		failure.line = in.running[slices.Min(slices.Collect(maps.Keys(in.running)))].Line
	}
	return failure
}

// syntaxPosition matches what the parser and the compiler put around a message: a
// repeated name, a position whose column counts the wrapper, and a count of further errors.
var syntaxPosition = regexp.MustCompile(
	`^(SyntaxError: )+(?:` + scriptName + `: Line \d+:\d+ )?| at ` + scriptName + `:\d+:\d+$| \(and \d+ more errors\)$`)

// explainThrown words a value that a script has thrown.
func (in *interpreter) explainThrown(value goja.Value) *scriptError {
	described, err := in.describe(goja.Undefined(), value)
	if err != nil {
		return &scriptError{text: "it threw a value that cannot be shown"}
	}
	parts := described.ToObject(in.vm)
	return &scriptError{text: parts.Get("text").String(), line: lineIn(parts.Get("stack").String())}
}
