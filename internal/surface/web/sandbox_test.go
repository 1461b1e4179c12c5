package web_test

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/servers"
	"github.com/patchbay/patchbay/internal/store"
)

func TestFormsKnowTheSandbox(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	admin, member := signIn(t, d, d.Client), signIn(t, d, d.As("ann", store.RoleMember, store.Scope{}))
	// review quarantines a server, since only then is its entry shown.
	review := func(name string) (r servers.Review, sandbox string) {
		d.API("POST /servers/"+name+"/quarantine", "", nil)
		d.API("GET /servers/"+name+"/diff", "", &r)
		var entry struct{ Sandbox json.RawMessage }
		if err := json.Unmarshal(r.Entry, &entry); err != nil {
			t.Fatal(err)
		}
		return r, string(entry.Sandbox)
	}
	for name, tt := range map[string]struct {
		by         visitor
		form, want string
	}{
		"plain":    {by: admin, form: "kind=command&command=true", want: ""},
		"ticked":   {by: admin, form: "kind=command&command=true&sandbox=on", want: "true"},
		"granted":  {by: admin, form: "kind=command&command=true&read=/a%0D%0A/b&egress=none", want: `{"read":["/a","/b"],"egress":[]}`},
		"proposed": {by: member, form: "kind=command&command=true", want: "true"},
		"preset":   {by: member, form: "kind=preset&preset=filesystem&directories=/a", want: `{"write":["/a"],"egress":["registry.npmjs.org"]}`},
	} {
		form, _ := url.ParseQuery(tt.form + "&name=" + name) // They are all valid.
		tt.by.expect("POST /servers", form, http.StatusOK, "Added "+name, "Accept", "application/json")
		if _, got := review(name); got != tt.want {
			t.Errorf("%s: the sandbox is %q, want %q", name, got, tt.want)
		}
	}

	proposed, _ := review("proposed")
	path := "/review/proposed/approve/" + proposed.Digest + "?no-sandbox"
	if page := admin.expect("GET /review", nil, http.StatusOK, path); !strings.Contains(page, "It is sandboxed. It can read the system") {
		t.Error("the review does not show the grant")
	}
	admin.expect("POST "+path, nil, http.StatusOK, "Approved", "Accept", "application/json")
	if _, got := review("proposed"); got != "" {
		t.Errorf("after an approval without one, the sandbox is %s", got)
	}
}
