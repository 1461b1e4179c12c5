package authserver

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/storetest"
)

func TestAMetadataDocumentDescribesItsClient(t *testing.T) {
	var requests atomic.Int64
	host := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		document := `{"client_id": "https://` + r.Host + r.URL.Path + `", "client_name": "My\u202e Editor", "redirect_uris": ["http://127.0.0.1/done"]`
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/good", http.StatusFound)
		case "/other":
			fmt.Fprint(w, strings.Replace(document, "/other", "/good", 1), "}")
		case "/huge":
			fmt.Fprint(w, document, strings.Repeat(" ", maxDocument), "}")
		case "/secret":
			fmt.Fprint(w, document, `, "client_secret": "s"}`)
		case "/nameless":
			fmt.Fprint(w, strings.Replace(document, "client_name", "name", 1), "}")
		case "/trailing":
			fmt.Fprint(w, document, "} and more")
		case "/script":
			fmt.Fprint(w, strings.Replace(document, "http://127", "javascript://127", 1), "}")
		default:
			fmt.Fprint(w, document, "}")
		}
	}))
	defer host.Close()
	db := storetest.Open(t)
	s := New(Options{DB: db, Auth: auth.New(db)})
	review := func(id string) (Consent, error) {
		return s.Review(t.Context(), Request{Issuer: "https://patchbay.test", Query: url.Values{
			"client_id": {id}, "redirect_uri": {"http://127.0.0.1:4321/done"}, "response_type": {"code"},
			"code_challenge_method": {"S256"}, "code_challenge": {strings.Repeat("A", 43)},
		}})
	}

	for _, id := range []string{host.URL + "/good", strings.Replace(host.URL, "127.0.0.1", "localhost", 1) + "/good"} {
		if _, err := review(id); !errors.Is(err, errPrivateAddress) || requests.Load() > 0 {
			t.Errorf("%s, which is on loopback: %v, after %d requests", id, err, requests.Load())
		}
	}

	// From here on the test's own server stands for a public one.
	s.documents.Transport = host.Client().Transport
	for id, says := range map[string]string{
		host.URL + "/moved": "status 302", host.URL + "/other": "not its own address", host.URL + "/huge": "at most 16 KiB",
		host.URL + "/script": "must use https", host.URL: "have a path", strings.Replace(host.URL, "https", "http", 1) + "/good": "must use https",
		host.URL + "/secret": "client_secret", host.URL + "/nameless": "no client_name", host.URL + "/trailing": "not a JSON object",
		host.URL + "/./good": "have a path", host.URL + "/a/../good": "have a path",
	} {
		if _, err := review(id); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: %v", id, err)
		}
	}
	consent, err := review(host.URL + "/good")
	if err != nil || consent.Mistake != nil || consent.Client.Name != "My Editor" {
		t.Fatalf("%+v, %v", consent, err)
	}
	if _, _, err := s.Grant(t.Context(), auth.SignedIn(storetest.User(t, db, "ada", store.RoleMember), time.Time{}), consent); err != nil {
		t.Fatal(err)
	}
	if _, err := db.OAuthClient(t.Context(), host.URL+"/good"); err != nil {
		t.Errorf("the token endpoint would not know the client: %v", err)
	}
}

func TestOnlyTheNewestUnauthorizedClientsAreKept(t *testing.T) {
	db := storetest.Open(t)
	used := store.OAuthClient{ID: "used"}
	if _, err := db.CreateGrant(t.Context(), store.Grant{UserID: storetest.User(t, db, "ada", store.RoleMember).ID}, used, store.Scope{}); err != nil {
		t.Fatal(err)
	}
	for i := range 5 {
		if err := db.RegisterOAuthClient(t.Context(), store.OAuthClient{ID: strconv.Itoa(i)}, 2); err != nil {
			t.Fatal(err)
		}
	}
	for id, isKept := range map[string]bool{"used": true, "0": false, "2": false, "4": true} {
		if _, err := db.OAuthClient(t.Context(), id); (err == nil) != isKept {
			t.Errorf("%s: %v", id, err)
		}
	}
}
