package workspace

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/vault"
)

// Git moves code between workspaces and repositories: it clones, makes diffs and
// pushes. It holds the owners' credentials, which never enter a workspace.
type Git struct {
	db    *store.DB
	vault *vault.Vault
	// staging is the directory in which stages are made.
	staging string
	records *Records
	agents  *Agents
}

// A stage is a directory on the daemon's machine where git runs with the rights
// of a workspace's owner. The daemon never runs git in a workspace's own
// repository, whose hooks and configuration the workspace controls.
type stage struct {
	dir   string
	owner store.User
	env   []string
}

// newStage makes a stage for a workspace's repository, which the caller removes.
func (g *Git) newStage(ctx context.Context, w store.Workspace) (*stage, error) {
	owner, err := g.db.User(ctx, w.OwnerID)
	if err != nil {
		return nil, err
	}
	st := &stage{owner: owner}
	st.env, err = g.environment(ctx, owner, w.Plan.Repo)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(g.staging, 0o700); err != nil {
		return nil, err
	}
	st.dir, err = os.MkdirTemp(g.staging, "")
	return st, err
}

// environment lets git reach one repository. An admin gets the machine's git
// configuration and keys; anyone else only a credential of their own.
func (g *Git) environment(ctx context.Context, owner store.User, repo string) ([]string, error) {
	env := slices.DeleteFunc(config.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return strings.HasPrefix(name, "GIT_") && !strings.HasPrefix(name, "GIT_SS")
	})
	env = append(env, "LC_ALL=C",
		"GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "SSH_ASKPASS=false", "SSH_ASKPASS_REQUIRE=force",
		"GIT_HTTP_LOW_SPEED_LIMIT=1", "GIT_HTTP_LOW_SPEED_TIME=120")
	allowed := "https:http:git:" + protocol(repo)
	if access.Can(auth.Delegate(owner, store.Scope{}), access.Use, access.MachineGitKeys{}) {
		allowed += ":ssh" // An admin's git configuration may rewrite a URL to use ssh.
	} else {
		if protocol(repo) == "ssh" {
			return nil, fault.Forbidden.Errorf("ssh would use the keys of the daemon's machine, which are for admins: use the repository's https URL")
		}
		env = append(env, "HOME="+g.staging, "XDG_CONFIG_HOME="+g.staging, "GIT_CONFIG_NOSYSTEM=1")
	}
	credential, err := g.credentialVariables(ctx, owner.ID, repo)
	return append(append(env, "GIT_ALLOW_PROTOCOL="+allowed), credential...), err
}

func (st *stage) remove() { os.RemoveAll(st.dir) }

func (st *stage) git(ctx context.Context, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = st.dir, st.env, &stderr, time.Second
	out, err := cmd.Output()
	if err == nil {
		return strings.TrimSpace(string(out)), nil
	}
	text := cmp.Or(strings.TrimSpace(stderr.String()), err.Error())
	if strings.Contains(text, "could not read Username") || strings.Contains(text, "Authentication failed") {
		text = "the repository does not exist or needs a valid credential: store yours with `patchbay workspaces credential HOST`"
	}
	return "", fault.Conflict.Errorf("git %s: %.2000s", args[0], text)
}

// script runs git once for each list of arguments, until one fails.
func (st *stage) script(ctx context.Context, steps ...[]string) error {
	for _, args := range steps {
		if _, err := st.git(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}
