package daemon

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/surface/api"
)

// checkOrigin keeps web pages out. A page of another origin names itself in Origin,
// and one that has pointed its own name at loopback does so in Host.
func (d *Daemon) checkOrigin(next http.Handler) http.Handler {
	_, publicHost, _ := strings.Cut(d.options.PublicURL, "://")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch origin := r.Header.Get("Origin"); {
		case d.private && !auth.IsLoopback(r.Host) && (publicHost == "" || !strings.EqualFold(r.Host, publicHost)):
			api.WriteProblem(w, fault.Forbidden.Errorf(
				"the Host header must name localhost, since Patchbay listens only there; behind a proxy, set --public-url"))
		case origin != "" && origin != d.options.PublicURL && !sameOrigin(origin, r.Host):
			api.WriteProblem(w, fault.Forbidden.Errorf("requests from another web origin are not allowed"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func sameOrigin(origin, host string) bool {
	u, err := url.Parse(origin)
	return err == nil && (strings.EqualFold(u.Host, host) ||
		auth.IsLoopback(u.Host) && auth.IsLoopback(host) && u.Port() == (&url.URL{Host: host}).Port())
}
