// Package hostdir owns the directory that a workspace has on the daemon's own
// machine, for the drivers that keep one there.
package hostdir

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/workspace/agent"
)

// A Dir is the path of one workspace's directory. The workspace may write to
// its four subdirectories, and not to the directory itself.
type Dir string

// Join returns the path of an entry of the directory.
func (d Dir) Join(name string) string { return filepath.Join(string(d), name) }

// Work is the working directory.
func (d Dir) Work() string { return d.Join("work") }

// Home is the workspace's HOME.
func (d Dir) Home() string { return d.Join("home") }

// Temp is the workspace's TMPDIR.
func (d Dir) Temp() string { return d.Join("tmp") }

// Run holds the socket.
func (d Dir) Run() string { return d.Join("run") }

// Socket is where the agent listens.
func (d Dir) Socket() string { return filepath.Join(d.Run(), "agent.sock") }

// Writable lists the subdirectories.
func (d Dir) Writable() []string { return []string{d.Work(), d.Home(), d.Temp(), d.Run()} }

// Create makes the subdirectories that are missing.
func (d Dir) Create() error {
	for _, dir := range d.Writable() {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	return nil
}

// Remove deletes the directory, with read-only trees such as Go's module cache.
func (d Dir) Remove() error {
	if os.RemoveAll(string(d)) == nil {
		return nil
	}
	root, err := os.OpenRoot(string(d))
	if err != nil {
		return err
	}
	// What cannot be unlocked shows in the error of RemoveAll.
	_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = root.Chmod(name, 0o700)
		}
		return nil
	})
	return errors.Join(root.Close(), os.RemoveAll(string(d)))
}

// AwaitAgent waits until the agent listens, or until ctx ends.
func (d Dir) AwaitAgent(ctx context.Context) error {
	for pause := time.Millisecond; !agent.Listening(d.Socket()); pause = min(pause+pause/4, 100*time.Millisecond) {
		if !wake.Sleep(ctx, pause) {
			return context.Cause(ctx)
		}
	}
	return nil
}

// Caches returns the directory that the workspaces under root share if they have
// this CacheID, or "" for none. It lies beside root, because it outlives them.
func Caches(root, cacheID string) string {
	if cacheID == "" {
		return ""
	}
	return filepath.Join(filepath.Dir(root), "caches", cacheID)
}

// CreateCaches makes the directory that [Caches] names, if there is one.
func CreateCaches(root, cacheID string) error {
	if cacheID == "" {
		return nil
	}
	return os.MkdirAll(Caches(root, cacheID), 0o700)
}
