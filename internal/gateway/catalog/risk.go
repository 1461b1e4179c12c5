package catalog

import (
	"slices"

	"github.com/patchbay/patchbay/internal/base/wildcard"
	"github.com/patchbay/patchbay/internal/base/wire"
)

// A Risk is how much harm a tool says that it can do.
type Risk int

// The risks, from the least.
const (
	Reads Risk = iota + 1
	Writes
	Destroys
)

// CallWith names the least of the built-in tools that will call a tool of this risk.
func (r Risk) CallWith() string { return "call_tool_" + r.String() }

// RiskNames are the risks as a model writes them, from the least.
var RiskNames = []string{"read", "write", "destructive"}

func (r Risk) String() string { return RiskNames[r-Reads] }

// Risk reads a tool's annotations, with the specification's defaults. The
// entry's readOnly patterns speak for a tool that does not.
func (s *Server) Risk(tool *Entry) Risk {
	hints := wire.Split(wire.Get(tool.Raw, "annotations"))
	readOnly, destructive := hints.Get("readOnlyHint"), hints.Get("destructiveHint")
	saysNothing := !wire.Present(readOnly) && !wire.IsTrue(destructive)
	namesTool := func(pattern string) bool { return wildcard.Match(pattern, tool.Name) || tool.Matches(pattern) }
	switch {
	case wire.IsTrue(readOnly), saysNothing && slices.ContainsFunc(s.Entry.ReadOnly, namesTool):
		return Reads
	case string(destructive) == "false":
		return Writes
	}
	return Destroys
}

// CallWith names the tool through which a model calls one of the server's. One
// that the client asks its user about is called by its own name.
func (s *Server) CallWith(tool *Entry) string {
	if s.Entry.ConfirmsTool(tool.Name) {
		return tool.Exposed
	}
	return s.Risk(tool).CallWith()
}
