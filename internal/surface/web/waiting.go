package web

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/policy"
)

// A wait tells the page that its form is parked by a rule, and for whom. It is a
// line of JSON that goes before the form's outcome.
type wait struct {
	Waiting string `json:"waiting"`
	// Review is where the user can answer it themselves, if they can.
	Review string `json:"review,omitempty"`
}

// A waitReporter is the response to a form. Once it has reported a wait, its
// status has been sent, and the outcome alone says whether the form succeeded.
type waitReporter struct {
	http.ResponseWriter
	hasReported bool
}

func (w *waitReporter) WriteHeader(status int) {
	if !w.hasReported {
		w.ResponseWriter.WriteHeader(status)
	}
}

// reportWait returns the function that is told when a form's operation is parked.
func (d *dashboard) reportWait(w *waitReporter, r request) func(approvalID string) {
	return func(approvalID string) {
		if approvalID == "" {
			return
		}
		report := wait{Waiting: fmt.Sprintf("A rule asks first. This waits for an admin to approve it, as the call %s.", approvalID)}
		if d.mayAnswer(r, approvalID) {
			report = wait{Waiting: "A rule asks first. This waits for you to approve it.", Review: "/review#approval-" + approvalID}
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Accel-Buffering", "no")
		w.hasReported = true
		_ = json.NewEncoder(w).Encode(report) // A browser that has gone withdraws the call.
		_ = http.NewResponseController(w.ResponseWriter).Flush()
	}
}

func (d *dashboard) mayAnswer(r request, approvalID string) bool {
	parked, _ := read(r, d.ops.Reviews.ParkedCalls, none) // Whoever cannot list the call cannot answer it.
	return slices.ContainsFunc(parked, func(call policy.Request) bool {
		return call.ID == approvalID && access.Can(r.caller.Identity, access.Own, access.ParkedCall{Request: call})
	})
}
