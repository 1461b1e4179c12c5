package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode"

	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/store"
)

// authorOf returns the name and the address for a workspace's commits. The first
// of these to give one wins: the owner's identity provider, the owner's user name
// if that is an address, the client that created the workspace, and for an admin
// the git configuration that applies in dir on the daemon's machine.
func (g *Git) authorOf(ctx context.Context, w store.Workspace, dir string) (store.Author, error) {
	owner, err := g.db.User(ctx, w.OwnerID)
	if err != nil {
		return store.Author{}, err
	}
	author, err := g.db.ClaimedAuthor(ctx, owner.ID)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return store.Author{}, err
	}
	if strings.Contains(owner.Name, "@") {
		author.Email = cmp.Or(author.Email, owner.Name)
	}
	configured := w.Plan.Author
	if configured == (store.Author{}) && hasMachineKeys(owner) {
		machine := sourceAt(dir)
		if _, err := os.Stat(dir); err != nil {
			machine.dir = os.TempDir()
		}
		configured.Name, _ = machine.git(ctx, "config", "user.name") // Either may be unset.
		configured.Email, _ = machine.git(ctx, "config", "user.email")
	}
	// A configuration with another address may be another person's.
	if author.Email == "" || strings.EqualFold(author.Email, configured.Email) {
		author.Name, author.Email = cmp.Or(author.Name, configured.Name), cmp.Or(author.Email, configured.Email)
	}
	return store.Author{
		Name:  cmp.Or(oneLine(author.Name), owner.Name),
		Email: cmp.Or(oneLine(author.Email), owner.Name+"@patchbay.invalid"),
	}, nil
}

// oneLine makes text from outside fit for a commit's header.
func oneLine(text string) string {
	return textfile.Clip(strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " "), 254)
}

// gitConfigFor returns a workspace's ~/.gitconfig, which also serves the
// repositories that are made inside it. The filter is what `git lfs install`
// sets up, and has no effect on a repository that does not use Git LFS.
func gitConfigFor(author store.Author) string {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	return fmt.Sprintf(`[user]
	name = "%s"
	email = "%s"
[core]
	quotePath = false
[filter "lfs"]
	clean = git-lfs clean -- %%f
	smudge = git-lfs smudge -- %%f
	process = git-lfs filter-process
	required = true
`, escape(author.Name), escape(author.Email))
}
