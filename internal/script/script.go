// Package script runs a model's JavaScript in a child process, and makes the
// calls to tools that it asks for.
//
// The child is this same program, in a sandbox. Its interpreter has no way to
// reach files, the network or the environment. It has no memory limit either,
// which is why it is a process of its own, used for one script and then ended.
package script

import (
	"encoding/json"
	"time"
)

// Limits bound one script.
type Limits struct {
	// Time is how long it may run, not counting waits that its Host reports, and TotalTime how long with them.
	Time, TotalTime time.Duration
	MemoryBytes     int
	// OutputBytes bounds what it prints and returns together, and the arguments of each call.
	OutputBytes int
	// Calls counts searches too.
	Calls, CallsAtOnce int
}

// An Outcome is how a script ended.
type Outcome struct {
	// Value is what it returned: a string as it is, nothing for undefined, and anything else as JSON.
	Value string
	// Log is what it printed.
	Log string
	// Failure says why it did not finish, and Line where, if that is known.
	Failure string
	Line    int
	// Calls are those that were begun, in that order.
	Calls []Call
}

// A Call is one that a script made.
type Call struct {
	Name  string
	State CallState
}

// A CallState is what became of a Call.
type CallState string

// The states.
const (
	Succeeded   CallState = "succeeded"
	Failed      CallState = "failed or was refused"
	Interrupted CallState = "was cut off, and may have run"
)

// The daemon and the child exchange these as lines of JSON.
type (
	// An order is a message to the child. The first has the script.
	order struct {
		Script string  `json:"script,omitempty"`
		Limits *Limits `json:"limits,omitempty"`
		// ID names the request that Result, which is JSON, or Error answers.
		ID     int    `json:"id,omitempty"`
		Result string `json:"result,omitempty"`
		Error  string `json:"error,omitempty"`
		// Stop, if set, is why the script has to end now.
		Stop string `json:"stop,omitempty"`
	}

	// A report is a message from the child.
	report struct {
		Kind reportKind `json:"kind"`
		ID   int        `json:"id,omitempty"`
		// Text is a tool's name, a query, a printed line, the script's value or its failure.
		Text      string          `json:"text,omitempty"`
		Arguments json.RawMessage `json:"arguments,omitempty"`
		Line      int             `json:"line,omitempty"`
	}
	reportKind string
)

const (
	reportCall     reportKind = "call"
	reportSearch   reportKind = "search"
	reportLog      reportKind = "log"
	reportReturned reportKind = "returned"
	reportFailed   reportKind = "failed"
)
