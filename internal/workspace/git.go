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

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
)

// A stage is a directory on the daemon's machine where git runs with the rights
// of a workspace's owner. The daemon never runs git in a workspace's own
// repository, whose hooks and configuration the workspace controls.
type stage struct {
	dir   string
	owner store.User
	env   []string
}

// stage makes a stage for a workspace's repository, which the caller removes.
func (s *Service) stage(ctx context.Context, w store.Workspace) (*stage, error) {
	owner, err := s.db.User(ctx, w.OwnerID)
	if err != nil {
		return nil, err
	}
	g := &stage{owner: owner}
	if g.env, err = s.gitEnvironment(ctx, owner, w.Plan.Repo); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(s.opts.Staging, 0o700); err != nil {
		return nil, err
	}
	g.dir, err = os.MkdirTemp(s.opts.Staging, "")
	return g, err
}

// gitEnvironment lets git reach one repository. An admin gets the machine's git
// configuration and keys; anyone else only a credential of their own.
func (s *Service) gitEnvironment(ctx context.Context, owner store.User, repo string) ([]string, error) {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return strings.HasPrefix(name, "GIT_") && !strings.HasPrefix(name, "GIT_SS")
	})
	env = append(env, "LC_ALL=C",
		"GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "SSH_ASKPASS=false", "SSH_ASKPASS_REQUIRE=force",
		"GIT_HTTP_LOW_SPEED_LIMIT=1", "GIT_HTTP_LOW_SPEED_TIME=120")
	allowed := "https:http:git:" + protocol(repo)
	if owner.Role == store.RoleAdmin {
		allowed += ":ssh" // their configuration may rewrite a URL
	} else {
		if protocol(repo) == "ssh" {
			return nil, fault.Forbidden.Errorf("ssh would use the keys of the daemon's machine, which are for admins: use the repository's https URL")
		}
		env = append(env, "HOME="+s.opts.Staging, "XDG_CONFIG_HOME="+s.opts.Staging, "GIT_CONFIG_NOSYSTEM=1")
	}
	credential, err := s.credentialVariables(ctx, owner.ID, repo)
	return append(append(env, "GIT_ALLOW_PROTOCOL="+allowed), credential...), err
}

func (g *stage) remove() { os.RemoveAll(g.dir) }

func (g *stage) git(ctx context.Context, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = g.dir, g.env, &stderr, time.Second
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
func (g *stage) script(ctx context.Context, steps ...[]string) error {
	for _, args := range steps {
		if _, err := g.git(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}
