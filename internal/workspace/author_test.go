//go:build unix

package workspace_test

import (
	"fmt"
	"testing"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/storetest"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

func TestCommitsCarryTheOwnersName(t *testing.T) {
	repo := workspacetest.Repository(t, nil)
	git(t, repo, "config", "user.name", "At The Machine")
	git(t, repo, "config", "user.email", "machine@example.com")
	f := setup(t, fmt.Sprintf(`"app": {"repo": %q}`, repo))
	ctx, db := t.Context(), f.opts.DB
	signedIn := callerOf(storetest.User(t, db, "zoe", store.RoleAdmin))
	must(0, db.LinkIdentity(ctx, "issuer", "42", signedIn.UserID))(t)
	must(0, db.SetClaimedAuthor(ctx, "issuer", "42", store.Author{Name: "Zoë \"Z\"\nO'Neil", Email: "zoe@example.com"}))(t)
	must(0, db.SetClaimedAuthor(ctx, "issuer", "42", store.Author{}))(t)
	bob := callerOf(storetest.User(t, db, "bob@example.com", store.RoleMember))

	for i, c := range []struct {
		owner *auth.Identity
		// client is what git is configured with where the workspace is asked for.
		client store.Author
		want   string
	}{
		{owner: f.admin, want: "At The Machine <machine@example.com>"},
		{owner: signedIn, want: `Zoë "Z" O'Neil <zoe@example.com>`},
		{owner: f.alice, want: "alice <alice@patchbay.invalid>"},
		{owner: f.alice, client: store.Author{Name: "Alice A", Email: "a@example.com"}, want: "Alice A <a@example.com>"},
		{owner: bob, client: store.Author{Name: "Bob B", Email: "Bob@example.com"}, want: "Bob B <bob@example.com>"},
		{owner: bob, client: store.Author{Name: "Other", Email: "other@example.com"}, want: "bob@example.com <bob@example.com>"},
	} {
		w := must(f.Lifecycle.Create(ctx, c.owner, workspace.Request{Name: fmt.Sprint("w", i), Template: "app", Author: c.client}, nil))(t)
		if got := f.sh(c.owner, w.Name, `git commit -q --allow-empty -m x; git log -1 --format='%an <%ae>'`); got != c.want {
			t.Errorf("committed as %s, want %s", got, c.want)
		}
	}
	must(f.create(signedIn, "scratch", "", nil))(t)
	if got := f.sh(signedIn, "scratch", `git init -q; git commit -q --allow-empty -m x; git log --format=%an`); got != `Zoë "Z" O'Neil` {
		t.Errorf("a repository made in the workspace has the author %s", got)
	}
}
