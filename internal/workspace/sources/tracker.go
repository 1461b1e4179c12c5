package sources

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/subpath"
	"github.com/patchbay/patchbay/internal/base/wake"
)

// A Source is a file or folder in which to look for resources.
type Source struct {
	Path string `json:"path"`
	// Builtin says that the source is always there, and was not added.
	Builtin bool `json:"builtin"`
}

// Options say where a [Tracker] looks.
type Options struct {
	// Dir is the working directory.
	Dir string
	// Home is the user's home, or empty if there is none.
	Home string
	// State starts the names of the files that keep the added sources and the
	// version, for later trackers and those of other processes. It may be empty.
	State string
}

// A Tracker keeps the sources of one working directory and their latest
// snapshot. The snapshot follows the disk while [Tracker.Watch] runs, and
// otherwise moves only on [Tracker.Resync].
type Tracker struct {
	opts Options

	// mu is held through a scan, so that an older one never replaces a newer.
	mu       sync.Mutex
	added    []string
	servers  map[string]ServerState
	scan     *scan
	snapshot *Snapshot
	// latest is the edition of snapshot.
	latest  edition
	changed wake.Signal
	// scanned tells the watcher to follow the latest scan.
	scanned wake.Flag
}

// Open loads the added sources and takes the first snapshot.
func Open(opts Options) (*Tracker, error) {
	dir, err := filepath.Abs(opts.Dir)
	if err == nil {
		opts.Dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("working directory: %w", err)
	}
	if opts.Home != "" {
		opts.Home, err = resolve(opts.Home)
		if err != nil {
			return nil, fmt.Errorf("home directory: %w", err)
		}
	}
	t := &Tracker{opts: opts, scanned: wake.NewFlag()}
	if err := t.loadAdded(); err != nil {
		return nil, err
	}
	t.rescan()
	return t, nil
}

// Sources lists the built-in sources, then the added ones in their order.
func (t *Tracker) Sources() []Source {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.sources()
}

func (t *Tracker) sources() []Source {
	list := []Source{{Path: t.opts.Dir, Builtin: true}}
	if home := t.opts.Home; home != "" {
		list = append(list,
			Source{Path: filepath.Join(home, ".agents", "skills"), Builtin: true},
			Source{Path: filepath.Join(home, ".claude", "skills"), Builtin: true})
	}
	for _, path := range t.added {
		list = append(list, Source{Path: path})
	}
	return list
}

// Source returns the source at a path, however the path is spelled.
func (t *Tracker) Source(path string) (Source, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.find(path)
}

// find returns, with a NotFound error, the source that path would be if added.
func (t *Tracker) find(path string) (Source, error) {
	if strings.TrimSpace(path) == "" {
		return Source{}, fault.Invalid.Errorf("path is required")
	}
	if path == "~" || strings.HasPrefix(filepath.ToSlash(path), "~/") {
		if t.opts.Home == "" {
			return Source{}, fault.Invalid.Errorf("there is no home directory for ~ to name")
		}
		path = filepath.Join(t.opts.Home, path[1:])
	} else if !filepath.IsAbs(path) {
		path = filepath.Join(t.opts.Dir, path)
	}
	path = filepath.Clean(path)
	target, err := resolve(path)
	for _, s := range t.sources() {
		if now, _ := resolve(s.Path); s.Path == path || err == nil && now == target {
			return s, nil
		}
	}
	if err != nil {
		return Source{}, fault.Invalid.Errorf("%s: %w", path, cause(err))
	}
	return Source{Path: target}, fault.NotFound.Errorf("%s is not a source", path)
}

// Add makes a file or folder a source, unless it is one already. The path may
// be relative to the working directory, start with ~, or not exist yet.
func (t *Tracker) Add(path string) (Source, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.loadAdded(); err != nil {
		return Source{}, err
	}
	s, err := t.find(path)
	if fault.KindOf(err) != fault.NotFound {
		return s, err
	}
	if !subpath.Within(s.Path, t.opts.Dir) && !subpath.Within(s.Path, t.opts.Home) {
		return Source{}, fault.Invalid.Errorf("%s is outside the working directory and the home directory", s.Path)
	}
	return s, t.setAdded(append(slices.Clone(t.added), s.Path))
}

// Remove forgets an added source.
func (t *Tracker) Remove(path string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.loadAdded(); err != nil {
		return err
	}
	s, err := t.find(path)
	if err != nil {
		return err
	}
	if s.Builtin {
		return fault.Invalid.Errorf("%s is built in; only added sources can be removed", s.Path)
	}
	return t.setAdded(slices.DeleteFunc(slices.Clone(t.added), func(p string) bool { return p == s.Path }))
}

func (t *Tracker) setAdded(added []string) error {
	if err := t.save(addedSuffix, added); err != nil {
		return fmt.Errorf("saving the sources: %w", err)
	}
	t.added = added
	t.rescan()
	return nil
}

// SetServers replaces the state of the declared servers, by name. A server
// that has none is listed without tools.
func (t *Tracker) SetServers(states map[string]ServerState) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.servers = maps.Clone(states)
	t.publish()
}

// Snapshot returns the latest snapshot.
func (t *Tracker) Snapshot() *Snapshot {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.snapshot
}

// Snapshots yields the latest snapshot, then each new one until ctx ends.
// A slow reader skips to the newest.
func (t *Tracker) Snapshots(ctx context.Context) iter.Seq[*Snapshot] {
	return func(yield func(*Snapshot) bool) {
		for {
			t.mu.Lock()
			snapshot, changed := t.snapshot, t.changed.Wait()
			t.mu.Unlock()
			if !yield(snapshot) {
				return
			}
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
		}
	}
}

// Resync reads every source again and returns the resulting snapshot.
func (t *Tracker) Resync() *Snapshot {
	t.mu.Lock()
	defer t.mu.Unlock()
	_ = t.loadAdded() // A damaged file leaves the sources as they are.
	t.rescan()
	return t.snapshot
}

func (t *Tracker) rescan() {
	t.scan = runScan(t.opts.Dir, t.opts.Home, t.sources())
	t.publish()
	t.scanned.Raise()
}

func (t *Tracker) publish() {
	found := slices.Clone(t.scan.found)
	for i, r := range found {
		if state, ok := t.servers[r.Name]; ok && r.entry != nil {
			found[i] = r.withState(state)
		}
	}
	next := assemble(found, t.scan.problem)
	digest := next.digest()
	if digest == t.latest.Digest {
		return
	}
	t.advance(digest)
	next.Version, t.snapshot = t.latest.Version, next
	t.changed.Broadcast()
}
