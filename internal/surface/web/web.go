// Package web is the dashboard. Each page and form is a view of one or more
// operations, which decide what a user may see and do.
//
// Pages are rendered on the server. An open page asks for its own address again
// as an event stream, and is sent each live region whenever that renders
// differently, so the browser keeps no state that could go stale.
package web

//go:generate go tool templ generate -log-level error

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"

	"github.com/a-h/templ"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
)

const maxForm = 4 << 20

// contentPolicy lets a page load nothing but our own files, and the media that a tool
// returns inline.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; " +
	"media-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// A Mux is where the dashboard's routes go, such as an *http.ServeMux.
type Mux interface {
	HandleFunc(pattern string, handler func(http.ResponseWriter, *http.Request))
}

type dashboard struct {
	ops  *operation.Set
	auth *auth.Service
	mux  Mux
	// closing ends when streams must.
	closing context.Context
}

// Mount adds the dashboard to a mux. Its streams end when closing does.
func Mount(closing context.Context, mux Mux, ops *operation.Set, authService *auth.Service) {
	d := &dashboard{ops: ops, auth: authService, mux: mux, closing: closing}
	d.handle("GET /assets/{name}", serveAsset)
	d.handle("GET /assets/xterm/{name}", serveAsset)
	d.handle("/", func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Accept"), "text/html") {
			api.WriteProblem(w, fault.NotFound.Errorf("there is no route %s %s", r.Method, r.URL.Path))
			return
		}
		fail(w, r, fault.NotFound.Errorf("there is no page at this address"))
	})
	d.signInRoutes()
	d.page("/{$}", ops.Activity.Traffic.Declaration, d.overview)
	d.serverRoutes()
	d.importRoutes()
	d.toolRoutes()
	d.integrationRoutes()
	d.reviewRoutes()
	d.activityRoutes()
	d.usageRoutes()
	d.workspaceRoutes()
	d.chatRoutes()
	d.page("/settings", ops.Daemon.Status.Declaration, d.clientsPage)
	d.linkRoutes()
	d.accessRoutes()
	d.consentRoutes()
	d.organizationRoutes()
	d.modelRoutes()
}

func (d *dashboard) handle(pattern string, serve http.HandlerFunc) {
	d.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		protect(w.Header())
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		serve(w, r)
	})
}

func protect(h http.Header) {
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
}

// A page is what stands below the navigation.
type page struct {
	title string
	body  templ.Component
	// section is its place in the navigation, if its path does not start with that.
	section string
	// watch are the signals, besides those of what waits for review, after which it may differ.
	watch []*wake.Signal
	// polls marks a page with something that no signal announces.
	polls bool
	// inlineStyles lets a script on the page write styles, as the terminal's does.
	inlineStyles bool
}

type loader func(request) (page, error)

// page adds the route of a page that mainly shows one operation.
func (d *dashboard) page(path string, op *operation.Declaration, load loader) {
	d.signedIn("GET "+path, op, func(w http.ResponseWriter, r request) error {
		if isStream(r.Request) {
			return d.stream(w, r, load)
		}
		p, err := load(r)
		if p.inlineStyles {
			w.Header().Set("Content-Security-Policy", strings.Replace(contentPolicy, "style-src 'self'", "style-src 'self' 'unsafe-inline'", 1))
		}
		if err == nil {
			render(w, r.Request, http.StatusOK, d.frame(r, p))
		}
		return err
	})
}

func (d *dashboard) frame(r request, p page) templ.Component {
	section, _, _ := strings.Cut(r.URL.Path[1:], "/")
	return frame(p, cmp.Or(p.section, "/"+section), d.waiting(r))
}

func render(w http.ResponseWriter, r *http.Request, status int, c templ.Component) {
	theme := ""
	if cookie, err := r.Cookie("patchbay_theme"); err == nil {
		theme = cookie.Value
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_ = document(theme).Render(templ.WithChildren(r.Context(), c), w) // The browser has gone.
}

// fail reports an error in the form that the request expects.
func fail(w http.ResponseWriter, r *http.Request, err error) {
	if fault.KindOf(err) == fault.Internal && store.IsOutage(err) {
		err = store.ErrDown
	}
	auth.SetHeaders(w.Header(), err)
	kind := fault.KindOf(err)
	switch {
	case r.Context().Err() != nil:
	case isStream(r) && kind.Status() < http.StatusTooManyRequests:
		w.Header().Set("Content-Type", eventStream)
		_ = sendEvent(w, "reload", nil) // The page itself will say why.
	case isScript(r):
		writeOutcome(w, kind.Status(), outcome{Error: explain(err)})
	case kind == fault.Unauthenticated && r.Method == http.MethodGet && (strings.Contains(r.Header.Get("Accept"), "text/html") || isClientSignIn(r)):
		http.Redirect(w, r, link("/login", "next", r.URL.RequestURI()), http.StatusSeeOther)
	default:
		title := http.StatusText(kind.Status())
		render(w, r, kind.Status(), gate(title, failure(title, explain(err))))
	}
}

// explain returns what a user may be told of an error.
func explain(err error) string {
	if fault.KindOf(err) == fault.Internal {
		slog.Error("a dashboard request failed", "error", err)
		return "The request failed inside Patchbay; its log has the cause."
	}
	return sentence(err.Error())
}
