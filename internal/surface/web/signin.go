package web

import (
	"net/http"
	"strings"
	"unicode"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
)

func (d *dashboard) signInRoutes() {
	d.auth.Page = func(w http.ResponseWriter, r *http.Request, status int, message string) {
		protect(w.Header())
		if status == http.StatusOK {
			render(w, r, status, gate("Signed in", signedInToServer(message)))
		} else {
			render(w, r, status, gate("Not signed in", failure("Not signed in", sentence(message))))
		}
	}
	// finish goes on to the page that was asked for, or shows the form.
	finish := func(w http.ResponseWriter, r *http.Request, err error) {
		next := localPath(r.FormValue("next"))
		if err == nil {
			http.Redirect(w, r, next, http.StatusSeeOther)
			return
		}
		render(w, r, fault.KindOf(err).Status(), gate("Sign in", signInForm(d.auth.SignIns, next, explain(err))))
	}
	d.handle("GET /login", func(w http.ResponseWriter, r *http.Request) {
		if code := r.FormValue("code"); code != "" && r.Method == http.MethodGet { // A HEAD must not spend it.
			finish(w, r, d.auth.RedeemLink(w, r, code))
			return
		}
		render(w, r, http.StatusOK, gate("Sign in", signInForm(d.auth.SignIns, localPath(r.FormValue("next")), "")))
	})
	d.handle("POST /login", func(w http.ResponseWriter, r *http.Request) { finish(w, r, d.signInWithToken(w, r)) })
	d.handle("POST /logout", func(w http.ResponseWriter, r *http.Request) {
		if err := d.auth.EndSession(w, r); err != nil {
			fail(w, r, err)
			return
		}
		http.Redirect(w, r, "/login", http.StatusSeeOther)
	})
}

func (d *dashboard) signInWithToken(w http.ResponseWriter, r *http.Request) error {
	if err := auth.CheckSameOrigin(r); err != nil {
		return err
	}
	by, err := d.auth.Authenticate(r.Context(), strings.TrimSpace(r.PostFormValue("token")))
	if err != nil {
		return err
	}
	if err := access.Require(by, access.Read, access.Dashboard{}); err != nil {
		return err
	}
	return d.auth.StartSession(w, r, by)
}

// localPath returns target if a browser would take it for a page of this site,
// and otherwise the first page.
func localPath(target string) string {
	// Browsers read a backslash as a slash, and drop control characters.
	mayNameHost := strings.HasPrefix(target, "//") || strings.Contains(target, `\`) || strings.ContainsFunc(target, unicode.IsControl)
	if !strings.HasPrefix(target, "/") || mayNameHost {
		return "/"
	}
	return target
}
