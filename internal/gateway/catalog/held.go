package catalog

import (
	"fmt"
	"slices"
	"strings"
)

// A Hold is something that a server lists and that waits for approval.
type Hold struct {
	// Kind is "tool", "prompt" or "instructions".
	Kind string
	// Name is the server's own. It is unreviewed text: show a model Label.
	Name string
	// Reason is "changed", "new", "flagged" or "unchecked".
	Reason string
}

// Label names what is held in a few safe characters.
func (h Hold) Label(server string) string {
	if h.Kind == "instructions" {
		return h.Kind
	}
	return ExposedName(server, h.Name)
}

// Withhold takes what is held out of a new offer, so that no view has it.
func (o *Offer) Withhold(holds []Hold) {
	o.Held = holds
	for _, h := range holds {
		if h.Kind == "instructions" {
			o.Instructions = ""
			continue
		}
		kind := Tool
		if h.Kind == Prompt.String() {
			kind = Prompt
		}
		if e := o.named[kind][h.Name]; e != nil {
			delete(o.named[kind], e.Name)
			delete(o.exposed[kind], e.Exposed)
		}
	}
	for _, kind := range []Kind{Tool, Prompt} {
		o.entries[kind] = slices.DeleteFunc(o.entries[kind], func(e *Entry) bool { return o.named[kind][e.Name] == nil })
	}
}

// ReviewAction tells how to review a server that waits for approval.
func (s *Server) ReviewAction() string {
	return fmt.Sprintf("Review with: patchbay servers diff %s, then: patchbay servers approve %[1]s", s.Handle)
}

func (s *Server) heldHealth() Health {
	const shown = 5
	var labels []string
	for _, h := range s.Offer.Held[:min(shown, len(s.Offer.Held))] {
		labels = append(labels, h.Label(s.Name)+" ("+h.Reason+")")
	}
	if more := len(s.Offer.Held) - shown; more > 0 {
		labels = append(labels, fmt.Sprint("and ", more, " more"))
	}
	return Health{Level: Degraded, Summary: "Held for approval: " + strings.Join(labels, ", "), Action: s.ReviewAction()}
}
