package endpoint

import (
	"net/http"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/config"
)

// projectOf returns the directory that a client names as its project, or "" if
// it cannot have that one, and whether the client is trusted to clone it.
func (e *Endpoint) projectOf(r *http.Request, id *auth.Identity) (dir string, trusted bool) {
	if r.URL.RawQuery == "" || !isLocal(r, id) {
		return "", false
	}
	trusted = access.Can(id, access.Read, access.LocalFiles{HomeToken: e.homeTokenHolder(r)})
	if !trusted && !e.Private {
		return "", false
	}
	dir = config.RealDirectory(r.URL.Query().Get(paramProject))
	// A server that ran there could hand out the admin's token and the vault's key.
	if !trusted && dir != "" && (holds(dir, config.RealDirectory(e.Home)) || holds(e.Home, dir)) {
		return "", false
	}
	return dir, trusted
}

// isLocal reports whether a caller is on this machine, and outside a workspace.
func isLocal(r *http.Request, id *auth.Identity) bool {
	peer, err := netip.ParseAddrPort(r.RemoteAddr)
	proxied := r.Header.Get("Forwarded") != "" || r.Header.Get("X-Forwarded-For") != ""
	return err == nil && peer.Addr().IsLoopback() && !proxied && id.Scope.Workspace == ""
}

// homeTokenHolder returns the holder of the token that a client found in the
// daemon's home, or nil if it presented none that is valid.
func (e *Endpoint) homeTokenHolder(r *http.Request) *auth.Identity {
	token := r.Header.Get(headerHome)
	if token == "" {
		return nil
	}
	holder, err := e.Auth.Authenticate(r.Context(), token)
	if err != nil {
		return nil
	}
	return holder
}

// holds reports whether inner, a real directory, is outer or lies below it. It
// compares files, not names, since a file system may ignore case.
func holds(outer, inner string) bool {
	target, err := os.Stat(outer)
	if err != nil {
		return false
	}
	for dir := inner; dir != ""; dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && os.SameFile(info, target) {
			return true
		} else if dir == filepath.Dir(dir) {
			break
		}
	}
	return false
}
