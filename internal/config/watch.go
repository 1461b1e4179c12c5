package config

import (
	"bytes"
	"context"
	"os"
	"time"

	"github.com/patchbay/patchbay/internal/base/wake"
)

// The file is polled because that also sees what change events miss: a renamed
// folder, a swapped symlink, a network or container mount.
const pollInterval = 150 * time.Millisecond

// Watch calls apply with the result of reading path, once at the start and
// then after each change, until ctx ends. A change counts once two reads in a
// row agree, so a file that is half saved is never applied.
func Watch(ctx context.Context, path string, apply func(*Config, error)) {
	var settled os.FileInfo // It describes the file as it was applied, once its time can be relied on.
	var last, applied *reading
	for wake.Sleep(ctx, pollInterval) {
		info, _ := os.Stat(path)
		if info != nil && settled != nil && os.SameFile(info, settled) &&
			info.ModTime().Equal(settled.ModTime()) && info.Size() == settled.Size() {
			continue
		}
		var now reading
		now.data, now.err = readFile(path)
		settled = nil
		if !now.same(last) {
			last = &now
			continue
		}
		// Some file systems keep times to the second or two.
		if info != nil && time.Since(info.ModTime()).Abs() > 2*time.Second {
			settled = info
		}
		if now.same(applied) {
			continue
		}
		applied = &now
		if now.err != nil {
			apply(nil, now.err)
		} else {
			apply(Parse(path, now.data))
		}
	}
}

// A reading is the outcome of reading the file once.
type reading struct {
	data []byte
	err  error
}

func (r *reading) same(other *reading) bool {
	return other != nil && bytes.Equal(r.data, other.data) && (r.err == nil) == (other.err == nil)
}
