package workspace

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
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
	// mirrorLocks maps a workspace's id to the *semaphore.Weighted that guards its mirror.
	mirrorLocks sync.Map
}

// A stage is a directory on the daemon's machine where git runs with the rights
// of a workspace's owner. The daemon never runs git in a workspace's own
// repository, whose hooks and configuration the workspace controls.
type stage struct {
	dir   string
	owner store.User
	env   []string
	// settings are NAME=VALUE pairs that override git's configuration.
	settings []string
}

// newStage makes a stage for a workspace's repository, which the caller removes.
func (g *Git) newStage(ctx context.Context, w store.Workspace) (*stage, error) {
	return g.stageAt(ctx, w, filepath.Join(g.staging, rand.Text()))
}

// stageAt returns a stage for a workspace's repository in dir, which it makes if need be.
func (g *Git) stageAt(ctx context.Context, w store.Workspace, dir string) (*stage, error) {
	owner, err := g.db.User(ctx, w.OwnerID)
	if err != nil {
		return nil, err
	}
	env, err := g.environment(ctx, owner, w.Plan.Repo)
	if err != nil {
		return nil, err
	}
	return &stage{dir: dir, owner: owner, env: env}, os.MkdirAll(dir, 0o700)
}

// bareDir is the repository in a stage that has no work tree.
const bareDir = "repository"

// initBare gives a stage a bare repository, unless it has one, whose origin is the workspace's.
func (st *stage) initBare(ctx context.Context, w store.Workspace) error {
	st.env = append(st.env, "GIT_DIR="+filepath.Join(st.dir, bareDir))
	hash := "sha1" // The machine's configuration may prefer another.
	if len(w.Status.Base) == 2*sha256.Size {
		hash = "sha256"
	}
	st.env = append(st.env, "GIT_DEFAULT_HASH="+hash)
	return st.script(ctx, []string{"init", "--quiet", "--bare", "--template="}, []string{"config", "--", "remote.origin.url", w.Plan.Repo})
}

// hasMachineKeys reports whether git runs for a user with the configuration and keys of the daemon's own account.
func hasMachineKeys(owner store.User) bool {
	return access.Can(auth.Delegate(owner, store.Scope{}), access.Use, access.MachineGitKeys{})
}

// keptGitVariables say where git and its configuration are, and how it reaches a host. The
// other variables that start with GIT_ could point it at another repository, or trace a credential.
var keptGitVariables = []string{"GIT_EXEC_PATH", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_PROXY_COMMAND"}

// machineEnvironment has git run as it would for the daemon's account, but never
// ask a question. A checkout leaves Git LFS's pointers, for checkOutLFS to replace.
func machineEnvironment() []string {
	env := slices.DeleteFunc(config.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		isKept := slices.Contains(keptGitVariables, name) || strings.HasPrefix(name, "GIT_SSH") || strings.HasPrefix(name, "GIT_SSL_")
		return strings.HasPrefix(name, "GIT_") && !isKept
	})
	return append(env, "LC_ALL=C", "GIT_LFS_SKIP_SMUDGE=1",
		"GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "SSH_ASKPASS=false", "SSH_ASKPASS_REQUIRE=force",
		"GIT_HTTP_LOW_SPEED_LIMIT=1", "GIT_HTTP_LOW_SPEED_TIME=120")
}

// environment lets git reach one repository. An admin gets the machine's git
// configuration and keys; anyone else only a credential of their own.
func (g *Git) environment(ctx context.Context, owner store.User, repo string) ([]string, error) {
	env := machineEnvironment()
	allowed := "https:http:git:" + protocol(repo)
	if hasMachineKeys(owner) {
		allowed += ":ssh" // An admin's git configuration may rewrite a URL to use ssh.
	} else {
		if protocol(repo) == "ssh" {
			return nil, fault.Forbidden.Errorf("ssh would use the keys of the daemon's machine, which are for admins: use the repository's https URL")
		}
		// A client certificate is one of the machine's keys too.
		env = slices.DeleteFunc(env, func(entry string) bool {
			return strings.HasPrefix(entry, "GIT_SSL_CERT=") || strings.HasPrefix(entry, "GIT_SSL_KEY=")
		})
		env = append(env, "HOME="+g.staging, "XDG_CONFIG_HOME="+g.staging, "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
	}
	credential, err := g.credentialVariables(ctx, owner.ID, repo)
	return append(append(env, "GIT_ALLOW_PROTOCOL="+allowed), credential...), err
}

func (st *stage) remove() { os.RemoveAll(st.dir) }

// with returns the same stage with more settings.
func (st *stage) with(settings ...string) *stage {
	changed := *st
	changed.settings = slices.Concat(st.settings, settings)
	return &changed
}

// sourceAt returns a stage for reading a user's own checkout, with the machine's
// configuration. Nothing in the checkout is written, and no monitor is started for it.
func sourceAt(dir string) *stage {
	return &stage{dir: dir, env: append(machineEnvironment(), "GIT_OPTIONAL_LOCKS=0"), settings: []string{"core.fsmonitor=false"}}
}

// splitPaths reads what git prints with -z.
func splitPaths(listed string) []string {
	return strings.FieldsFunc(listed, func(r rune) bool { return r == 0 })
}

// git runs git, and returns its trimmed output.
func (st *stage) git(ctx context.Context, args ...string) (string, error) {
	var out strings.Builder
	if err := st.pipe(ctx, nil, &out, args...); err != nil {
		return "", err
	}
	return strings.TrimSpace(out.String()), nil
}

// pipe runs git with this standard input and output.
func (st *stage) pipe(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	var options []string
	for _, setting := range st.settings {
		options = append(options, "-c", setting)
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", append(options, args...)...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = st.dir, st.env, time.Second
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, &stderr
	err := cmd.Run()
	if err == nil {
		return nil
	}
	text := cmp.Or(strings.TrimSpace(stderr.String()), err.Error())
	saysSo := func(sign string) bool { return strings.Contains(text, sign) }
	if slices.ContainsFunc([]string{"could not read Username", "Authentication failed", "Git credentials for"}, saysSo) {
		text = "the repository does not exist or needs a valid credential: store yours with `patchbay workspaces credential HOST`"
	}
	return fault.Conflict.Errorf("git %s: %.2000s", args[0], text)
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
