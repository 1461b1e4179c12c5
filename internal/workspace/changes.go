package workspace

import (
	"context"
	_ "embed"
	"encoding/base64"
	"errors"
	"io"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

const maxDiff = 16 << 20

// The scripts below run inside a workspace, and take their data as arguments.

//go:embed diff.sh
var diffScript string

// unpushedScript describes what exists only here. $1 is the first commit.
const unpushedScript = `
if [ ! -e .git ]; then [ -z "$(ls -A)" ] || echo "files outside any repository"; exit; fi
changes=$(git status --porcelain --untracked-files=normal)
[ -z "$changes" ] || echo "uncommitted changes"
commits=$(git rev-list --count --ignore-missing HEAD --branches --not --remotes $1)
[ "$commits" = 0 ] || echo "commits: $commits"
[ ! -f .gitmodules ] || [ -z "$(git submodule --quiet foreach --recursive 'git rev-list -1 HEAD --branches --not --remotes')" ] ||
	echo "commits in a submodule"
[ -z "$(git stash list)" ] || echo "a stash"`

// runInside runs a script in a workspace, and fails with its standard error.
func (g *Git) runInside(ctx context.Context, w store.Workspace, stdout io.Writer, script string, args ...string) error {
	return g.pipeInside(ctx, w, strings.NewReader(""), stdout, script, args...)
}

// pipeInside is runInside for a script that reads stdin.
func (g *Git) pipeInside(ctx context.Context, w store.Workspace, stdin io.Reader, stdout io.Writer, script string, args ...string) error {
	stream, err := g.agents.of(w).Run(ctx, &agentv1.Command{Argv: append([]string{"sh", "-ec", script, "sh"}, args...), KeepAwake: true}, nil)
	if err != nil {
		return g.agents.Error(err)
	}
	var feeding sync.WaitGroup
	defer feeding.Wait()
	feeding.Go(func() {
		// Wait reports a broken stream, and the script must not take a part of its input for the whole.
		if _, err := io.Copy(stream, stdin); err != nil && !errors.Is(err, io.EOF) {
			stream.Kill()
		}
		_ = stream.Close()
	})
	stderr := cappedBuffer{limit: 1 << 20}
	switch code, err := stream.Wait(stdout, &stderr); {
	case err != nil:
		return g.agents.Error(err)
	case code == 127:
		return fault.Conflict.Errorf("this needs git inside the workspace, so add it to the image: %.500s", strings.TrimSpace(stderr.String()))
	case code != 0:
		return fault.Conflict.Errorf("git failed in the workspace: %.2000s", strings.TrimSpace(stderr.String()))
	}
	return nil
}

// cappedBuffer collects what a workspace writes, and refuses more than its limit.
type cappedBuffer struct {
	strings.Builder
	limit int
}

func (c *cappedBuffer) Write(p []byte) (int, error) {
	if c.Len()+len(p) > c.limit {
		return 0, fault.Exhausted.Errorf("git's output is over the limit of %d MiB: name fewer paths, or add generated files to .gitignore", c.limit>>20)
	}
	return c.Builder.Write(p)
}

// A Diff is a patch for `git apply`. Its Encoding is text, or base64 if the
// patch is not UTF-8.
type Diff struct {
	Diff     string `json:"diff"`
	Encoding string `json:"encoding"`
	// Base is the commit that the patch applies to.
	Base string `json:"base,omitempty"`
}

// NewDiff encodes a patch.
func NewDiff(patch, base string) Diff {
	if !utf8.ValidString(patch) {
		return Diff{Diff: base64.StdEncoding.EncodeToString([]byte(patch)), Encoding: encodingBase64, Base: base}
	}
	return Diff{Diff: patch, Encoding: encodingText, Base: base}
}

// Patch returns the patch's exact bytes.
func (d Diff) Patch() string {
	if d.Encoding != encodingBase64 {
		return d.Diff
	}
	decoded, _ := base64.StdEncoding.DecodeString(d.Diff) // NewDiff has encoded it.
	return string(decoded)
}

// Diff returns all changes that were made in a workspace, committed or not, with
// the new files that git does not ignore. What was merged from origin, or rebased
// onto, is left out. Paths, if any, narrow it.
func (g *Git) Diff(ctx context.Context, c *auth.Identity, name string, paths ...string) (Diff, error) {
	w, err := g.records.findRunning(ctx, c, name)
	if err != nil {
		return Diff{}, err
	}
	patch := cappedBuffer{limit: maxDiff}
	if err := g.runInside(ctx, w, &patch, requireLFSScript+diffScript, append([]string{w.Status.Base, branchOf(w)}, paths...)...); err != nil {
		return Diff{}, err
	}
	base, text, _ := strings.Cut(patch.String(), "\n")
	return NewDiff(text, base), nil
}

// describeUnpushed describes the work that deleting a running workspace would lose.
func (g *Git) describeUnpushed(ctx context.Context, w store.Workspace) string {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	out := cappedBuffer{limit: 1 << 10}
	if err := g.runInside(ctx, w, &out, unpushedScript, w.Status.Base); err != nil {
		return unchecked
	}
	return printable(strings.ReplaceAll(strings.TrimSpace(out.String()), "\n", ", "))
}
