package workspace

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"golang.org/x/sync/semaphore"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
)

const (
	remotePrefix = "refs/remotes/origin/"
	// maxListedRefs keeps the outcome of a fetch short enough for a model.
	maxListedRefs = 100
	// listRefs is the git command that prints the commit and the name of each ref that a fetch is about.
	listRefs = "for-each-ref --format=%(objectname):%(refname) refs/remotes/origin refs/tags"
)

// Fetched is the outcome of a fetch.
type Fetched struct {
	Repo    string       `json:"repo"`
	Updated []UpdatedRef `json:"updated"`
	// Truncated says that more refs were updated than are listed.
	Truncated bool   `json:"truncated,omitempty"`
	Warning   string `json:"warning,omitempty"`
}

// An UpdatedRef is a branch of origin, or a tag. From is empty if it is new, and To if it is gone.
type UpdatedRef struct {
	Ref  string `json:"ref"`
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

// refs maps the full names of refs to their objects.
type refs map[string]string

func parseRefs(listed string) refs {
	parsed := refs{}
	for line := range strings.Lines(listed) {
		id, name, _ := strings.Cut(strings.TrimSpace(line), ":")
		if name != remotePrefix+"HEAD" && isObjectID(id) {
			parsed[name] = id
		}
	}
	return parsed
}

// isObjectID reports whether text from a workspace is a SHA-1 or SHA-256 hash, and so safe to give to git.
func isObjectID(text string) bool {
	return (len(text) == 40 || len(text) == 64) && strings.Trim(text, "0123456789abcdef") == ""
}

// Fetch brings a workspace's origin/* up to date, and adds new tags. The daemon
// fetches with the owner's credential, and hands the workspace a pack of what it lacks.
func (g *Git) Fetch(ctx context.Context, c *auth.Identity, name string) (Fetched, error) {
	w, err := g.records.findRunning(ctx, c, name)
	switch {
	case err != nil:
		return Fetched{}, err
	case w.Plan.Repo == "":
		return Fetched{}, fault.Conflict.Errorf("workspace %q was not cloned from a repository, so it has nothing to fetch", w.Name)
	}
	release, err := g.lockMirror(ctx, w.ID)
	if err != nil {
		return Fetched{}, err
	}
	defer release()
	mirror, latest, err := g.updateMirror(ctx, w)
	if err != nil {
		return Fetched{}, err
	}
	listed := cappedBuffer{limit: maxDiff}
	if err := g.runInside(ctx, w, &listed, `git "$@"`, strings.Fields(listRefs)...); err != nil {
		return Fetched{}, err
	}
	known := parseRefs(listed.String())
	updates := refUpdates(known, latest)
	if err := g.sendRefs(ctx, w, mirror, known, updates); err != nil {
		return Fetched{}, err
	}

	fetched := Fetched{Repo: w.Plan.Repo, Updated: []UpdatedRef{}, Truncated: len(updates) > maxListedRefs}
	for _, update := range updates[:min(len(updates), maxListedRefs)] {
		update.Ref = strings.TrimPrefix(strings.TrimPrefix(update.Ref, "refs/remotes/"), "refs/")
		fetched.Updated = append(fetched.Updated, update)
	}
	if err := g.fetchLFS(ctx, w, mirror, latest); err != nil {
		fetched.Warning = "The content of some Git LFS files was not fetched: " + err.Error()
	}
	g.records.appendLog(ctx, w.ID, "Fetched "+english.Plural(len(updates), "update", ""))
	return fetched, nil
}

// refUpdates lists what has to change in a workspace, by name. Its tags are never
// moved or removed, since they may be its own.
func refUpdates(known, latest refs) (updates []UpdatedRef) {
	both := maps.Clone(known)
	maps.Copy(both, latest)
	for _, name := range slices.Sorted(maps.Keys(both)) {
		if known[name] != latest[name] && (known[name] == "" || strings.HasPrefix(name, remotePrefix)) {
			updates = append(updates, UpdatedRef{Ref: name, From: known[name], To: latest[name]})
		}
	}
	return updates
}

// sendRefs gives a workspace the objects that the updates need, and then makes them.
func (g *Git) sendRefs(ctx context.Context, w store.Workspace, mirror *stage, known refs, updates []UpdatedRef) error {
	if len(updates) == 0 {
		return nil
	}
	var deletions, changes, revisions strings.Builder
	for _, update := range updates {
		if update.To == "" {
			fmt.Fprintln(&deletions, "delete", update.Ref)
		} else {
			fmt.Fprintln(&changes, "update", update.Ref, update.To)
			fmt.Fprintln(&revisions, update.To)
		}
	}
	// The mirror lacks a commit that was rewritten upstream, and cannot exclude it.
	var checked strings.Builder
	ids := strings.NewReader(strings.Join(append(slices.Collect(maps.Values(known)), w.Status.Base), "\n"))
	if err := mirror.pipe(ctx, ids, &checked, "cat-file", "--batch-check=%(objectname)"); err != nil {
		return err
	}
	for line := range strings.Lines(checked.String()) {
		if isObjectID(strings.TrimSpace(line)) {
			revisions.WriteString("^" + line)
		}
	}
	pack, err := os.Create(filepath.Join(mirror.dir, "outgoing.pack"))
	if err != nil {
		return err
	}
	defer os.Remove(pack.Name())
	defer pack.Close()
	if err := mirror.pipe(ctx, strings.NewReader(revisions.String()), pack, "pack-objects", "--quiet", "--revs", "--stdout"); err != nil {
		return err
	}
	if err := g.pipeInside(ctx, w, io.NewSectionReader(pack, 0, math.MaxInt64), io.Discard, "git index-pack --stdin"); err != nil {
		return err
	}
	// A branch a/b can take the place of a branch a only once that is gone.
	for _, commands := range []string{deletions.String(), changes.String()} {
		if err := g.pipeInside(ctx, w, strings.NewReader(commands), io.Discard, "git update-ref -m fetch --stdin"); err != nil {
			return err
		}
	}
	return nil
}

// A workspace's mirror is a bare copy of its repository that lasts from its first
// fetch until it stops or the daemon restarts. It makes later fetches small.
func (g *Git) mirrorDir(id string) string { return filepath.Join(g.staging, id) }

// lockMirror waits until no other fetch uses a workspace's mirror.
func (g *Git) lockMirror(ctx context.Context, id string) (release func(), err error) {
	stored, _ := g.mirrorLocks.LoadOrStore(id, semaphore.NewWeighted(1))
	lock := stored.(*semaphore.Weighted)
	return func() { lock.Release(1) }, lock.Acquire(ctx, 1)
}

// removeMirror is for a workspace that is stopping, so a fetch that is under way fails anyway.
func (g *Git) removeMirror(id string) {
	g.mirrorLocks.Delete(id)
	os.RemoveAll(g.mirrorDir(id))
}

// updateMirror fetches into a workspace's mirror, and returns the refs that it then has.
func (g *Git) updateMirror(ctx context.Context, w store.Workspace) (*stage, refs, error) {
	mirror, err := g.stageAt(ctx, w, g.mirrorDir(w.ID))
	if err != nil {
		return nil, nil, err
	}
	err = mirror.initBare(ctx, w)
	if err == nil {
		_, err = mirror.git(ctx, "fetch", "--quiet", "--prune", "--update-shallow", "--no-auto-gc", "--",
			w.Plan.Repo, "+refs/heads/*:"+remotePrefix+"*", "+refs/tags/*:refs/tags/*")
	}
	listed, listErr := mirror.git(ctx, strings.Fields(listRefs)...)
	if err := cmp.Or(err, listErr); err != nil {
		mirror.remove() // An interrupted git leaves locks in it.
		return nil, nil, err
	}
	return mirror, parseRefs(listed), nil
}
