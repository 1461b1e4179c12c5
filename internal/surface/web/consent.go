package web

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/access/authserver"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/store"
)

func (d *dashboard) consentRoutes() {
	ops := d.ops.Clients
	requestOf := func(r request) authserver.Request {
		return authserver.Request{Issuer: d.ops.Tokenless.IssuerOf(r.Request), Query: r.URL.Query()}
	}
	d.signedIn("GET "+authserver.AuthorizePath, ops.Review.Declaration, func(w http.ResponseWriter, r request) error {
		consent, err := read(r, ops.Review, requestOf(r))
		switch {
		case err != nil:
			return err
		case consent.Mistake != nil && consent.IsLocal():
			http.Redirect(w, r.Request, consent.Refusal(), http.StatusFound)
			return nil
		case consent.Mistake != nil:
			// Anyone can register any address, so a link to this page must not lead there by itself.
			render(w, r.Request, http.StatusBadRequest, gate("Not signed in", clientsMistake(consent)))
			return nil
		}
		// Browsers apply form-action to every redirect after a form, and the client's page may redirect again.
		w.Header().Set("Content-Security-Policy", strings.Replace(w.Header().Get("Content-Security-Policy"), "form-action 'self'; ", "", 1))
		render(w, r.Request, http.StatusOK, gate("Allow "+consent.Client.Name, consentForm(consent)))
		return nil
	})
	d.signedIn("POST "+authserver.AuthorizePath, ops.Answer.Declaration, func(w http.ResponseWriter, r request) error {
		address, err := do(r, ops.Answer, operation.ConsentAnswer{Request: requestOf(r), Agreed: r.PostFormValue("decision") == "allow"})
		if err == nil {
			http.Redirect(w, r.Request, address, http.StatusSeeOther)
		}
		return err
	})
	form(d, "/settings/tokens/revoke", ops.Revoke, "Signed the client out",
		func(r request) operation.ClientName { return operation.ClientName{Client: r.field("client")} })
}

// isClientSignIn reports whether a client has sent a browser here for consent.
func isClientSignIn(r *http.Request) bool {
	return r.URL.Path == authserver.AuthorizePath && r.URL.Query().Has("client_id")
}

// returnsTo says in plain words who gets the sign-in. A client chooses its own name, but cannot lie about this.
func returnsTo(c authserver.Consent) string {
	address, _ := url.Parse(c.RedirectURI) // It has been checked.
	switch {
	case c.IsLocal():
		return "A program on this computer"
	case address.Scheme == "https":
		return "The website " + address.Host
	default:
		return "The app that opens " + address.Scheme + ": links"
	}
}

// vouchedBy returns the host of a client's metadata document, or "" if it registered itself.
func vouchedBy(client store.OAuthClient) string {
	address, _ := url.Parse(client.ID) // It is an id of ours, or has been fetched.
	return address.Host
}

func grantedTools(c authserver.Consent) string {
	switch {
	case c.Server != "":
		return "The tools of " + c.Server
	case c.Profile != "":
		return "The tools of the profile " + c.Profile
	}
	return "All the tools that you have"
}

// signedInClients counts tokens by the name of their client, in order of name.
func signedInClients(tokens []store.Token) (names []string, counts map[string]int) {
	counts = map[string]int{}
	for _, t := range tokens {
		if t.ClientID != "" {
			counts[t.Name]++
		}
	}
	return slices.Sorted(maps.Keys(counts)), counts
}
