package web

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/a-h/templ"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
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

// action adds the route of a form. Without JavaScript the browser is sent back.
func (d *dashboard) action(path string, right auth.Right, act func(request) (outcome, error)) {
	d.signedIn("POST "+path, right, func(w http.ResponseWriter, r request) error {
		if r.ParseForm() != nil {
			return fault.Invalid.Errorf("the form is malformed, or larger than %d MiB", maxForm>>20)
		}
		o, err := act(r)
		switch {
		case err != nil:
			return err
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

// guard does the work of a built-in tool under that tool's limits and rules.
func (d *dashboard) guard(r request, tool string, arguments wire.Object, work func(context.Context) error) error {
	return d.Gateway.Guard(r.Context(), r.by, tool, arguments.Raw(), work)
}

func argument[T any](name string, value T) wire.Member { return wire.Field(name, wire.Marshal(value)) }

// errorOf drops a result that the page will show anyway, once it is refreshed.
func errorOf[T any](_ T, err error) error { return err }
