package web

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/a-h/templ"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/operation"
)

// An outcome tells the page what became of a form.
type outcome struct {
	Error  string `json:"error,omitempty"`
	Notice string `json:"notice,omitempty"`
	// Location is a page to go to, and Open another site's to open beside this one.
	Location string `json:"location,omitempty"`
	Open     string `json:"open,omitempty"`
	// HTML is result, rendered. It goes where the form's data-result says.
	HTML   string `json:"html,omitempty"`
	result templ.Component
}

// form shows an operation as a form whose outcome is only a notice, if that is
// not empty. The page shows the rest once it is refreshed.
func form[In, Out any](d *dashboard, path string, op operation.Op[In, Out], notice string, input func(request) In) {
	d.action(path, op.Declaration, func(r request) (outcome, error) {
		_, err := do(r, op, input(r))
		return outcome{Notice: notice}, err
	})
}

// action adds the route of a form. Without JavaScript the browser is sent back.
func (d *dashboard) action(path string, op *operation.Declaration, act func(request) (outcome, error)) {
	d.signedIn("POST "+path, op, func(w http.ResponseWriter, r request) error {
		if r.ParseForm() != nil {
			return fault.Invalid.Errorf("the form is malformed, or larger than %d MiB", maxForm>>20)
		}
		if isScript(r.Request) {
			reporter := &waitReporter{ResponseWriter: w}
			r.caller.Parked, w = d.reportWait(reporter, r), reporter
		}
		o, err := act(r)
		switch {
		case err != nil:
			fail(w, r.Request, err)
		case isScript(r.Request):
			if o.result != nil {
				var html bytes.Buffer
				if err := o.result.Render(r.Context(), &html); err != nil {
					return err
				}
				o.HTML = html.String()
			}
			writeOutcome(w, http.StatusOK, o)
		case o.result != nil:
			render(w, r.Request, http.StatusOK, gate("Result", o.result))
		default:
			back, _ := url.Parse(r.Referer())
			http.Redirect(w, r.Request, cmp.Or(o.Open, o.Location, localPath(cmp.Or(back, &url.URL{}).RequestURI())), http.StatusSeeOther)
		}
		return nil
	})
}

func isScript(r *http.Request) bool { return r.Header.Get("Accept") == "application/json" }

func writeOutcome(w http.ResponseWriter, status int, o outcome) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(o) // The browser has gone.
}
