package web

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/operation"
)

// A request is a signed-in user's. Its context ends with their session.
type request struct {
	*http.Request
	caller operation.Caller
}

// field returns a parameter or a form's field, without the space around it.
func (r request) field(name string) string { return strings.TrimSpace(r.FormValue(name)) }

// isChecked reports whether a checkbox, or a parameter that stands for one, is on.
func (r request) isChecked(name string) bool { return r.field(name) != "" }

// text returns a field as it was typed. Browsers send each line break as CRLF.
func (r request) text(name string) string { return strings.ReplaceAll(r.FormValue(name), "\r\n", "\n") }

// none is the input of an operation that takes nothing.
var none operation.None

// read carries out an operation for a page.
func read[In, Out any](r request, op operation.Op[In, Out], in In) (Out, error) {
	return op.Read(r.Context(), r.caller, in)
}

// readIfAllowed is read for a part of a page that is left out for a user who may
// not see it. A refusal gives the zero value and no error.
func readIfAllowed[In, Out any](r request, op operation.Op[In, Out], in In) (Out, error) {
	out, err := read(r, op, in)
	if fault.KindOf(err) == fault.Forbidden {
		var nothing Out
		return nothing, nil
	}
	return out, err
}

// do carries out an operation for a form.
func do[In, Out any](r request, op operation.Op[In, Out], in In) (Out, error) {
	return op.Do(r.Context(), r.caller, in)
}

type viewerKey struct{}

// viewer returns the user for whom a template is rendered.
func viewer(ctx context.Context) *auth.Identity { return ctx.Value(viewerKey{}).(*auth.Identity) }

// can says whether to offer the viewer a control that takes a right. It guards
// nothing: the operation behind the control is authorized when it is used.
func can(ctx context.Context, right access.Right) bool {
	return access.Can(viewer(ctx), right, access.Installation{})
}

// signedIn adds a route for the people who could use an operation.
func (d *dashboard) signedIn(pattern string, op *operation.Declaration, serve func(http.ResponseWriter, request) error) {
	d.handle(pattern, func(w http.ResponseWriter, r *http.Request) {
		identity, err := d.auth.Identify(r)
		if err == nil {
			err = cmp.Or(access.Require(identity, access.Read, access.Dashboard{}), op.Admit(operation.By(identity)))
		}
		if err == nil {
			ctx, cancel := identity.Bind(context.WithValue(r.Context(), viewerKey{}, identity))
			defer cancel()
			err = serve(w, request{Request: r.WithContext(ctx), caller: operation.By(identity)})
		}
		if err != nil {
			fail(w, r, err)
		}
	})
}
