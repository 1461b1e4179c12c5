package sources

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/patchbay/patchbay/internal/base/subpath"
)

// settle lets an editor's save or a checkout finish before the scan.
const settle = 40 * time.Millisecond

// Watch keeps the snapshot current until ctx ends. It watches the folders that
// the last scan looked at, and polls if the system has too few watches.
func (t *Tracker) Watch(ctx context.Context) {
	// Leave most of the user's watches to their other programs. With kqueue,
	// each watched folder costs a descriptor for every file in it.
	budget := 4096
	if runtime.GOOS != "linux" {
		budget = 128
	}
	t.watch(ctx, budget)
}

func (t *Tracker) watch(ctx context.Context, budget int) {
	if w, err := fsnotify.NewWatcher(); err == nil {
		t.followEvents(ctx, w, budget)
		w.Close()
	}
	t.poll(ctx)
}

// followEvents returns when ctx ends or the watches run out.
func (t *Tracker) followEvents(ctx context.Context, w *fsnotify.Watcher, budget int) {
	var (
		last = &scan{}
		due  <-chan time.Time
	)
	schedule := func() {
		if due == nil {
			due = time.After(settle)
		}
	}
	schedule()
	for {
		select {
		case <-ctx.Done():
			return
		case <-due:
			due = nil
			t.Resync()
		case <-t.scanned:
			last = t.lastScan()
			grew, err := setWatches(w, last.foldersToWatch(), budget)
			if err != nil {
				return
			}
			if grew {
				schedule() // A folder may have changed between its scan and its watch.
			}
		case e := <-w.Events:
			if !last.affectedBy(e) {
				continue
			}
			if e.Has(fsnotify.Rename) {
				dropWatches(w, e.Name)
			}
			schedule()
		case <-w.Errors: // Events were lost.
			schedule()
		}
	}
}

func (t *Tracker) lastScan() *scan {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.scan
}

func (s *scan) foldersToWatch() map[string]bool {
	folders := map[string]bool{}
	for name := range s.probed {
		folders[filepath.Dir(name)] = true
	}
	for dir := range folders {
		if resolved, err := filepath.EvalSymlinks(dir); err != nil || resolved != dir {
			delete(folders, dir)
		}
	}
	for dir := range s.listed {
		folders[dir] = true
	}
	return folders
}

// affectedBy spares the scan for the work that goes on in a project.
func (s *scan) affectedBy(e fsnotify.Event) bool {
	base := filepath.Base(e.Name)
	isNested := slices.ContainsFunc(instructionPlaces, func(place instructionPlace) bool { return place.nested && place.path == base })
	if s.probed[e.Name] || s.listed[e.Name] || isNested || base == skillFile || base == ".gitignore" {
		return true
	}
	if e.Has(fsnotify.Create) && s.wholeFolders[filepath.Dir(e.Name)] {
		return true
	}
	if !e.Has(fsnotify.Create) || !s.listed[filepath.Dir(e.Name)] {
		return false
	}
	info, err := os.Lstat(e.Name)
	return err == nil && !info.Mode().IsRegular()
}

// setWatches makes w watch exactly the given folders.
func setWatches(w *fsnotify.Watcher, folders map[string]bool, budget int) (grew bool, err error) {
	if len(folders) > budget {
		return false, errors.New("too many folders to watch")
	}
	for _, dir := range w.WatchList() {
		if !folders[dir] {
			_ = w.Remove(dir) // It fails only if the folder is gone.
		}
		delete(folders, dir)
	}
	for dir := range folders {
		switch err := w.Add(dir); {
		case err == nil:
			grew = true
		case !absent(err) && !errors.Is(err, fs.ErrPermission):
			return false, err
		}
	}
	return grew, nil
}

// dropWatches forgets a moved folder, whose watches would follow it and keep
// a new folder of the same name from being watched.
func dropWatches(w *fsnotify.Watcher, moved string) {
	for _, dir := range w.WatchList() {
		if subpath.Within(dir, moved) {
			_ = w.Remove(dir)
		}
	}
}
