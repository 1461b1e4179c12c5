package sources

import (
	"context"
	"hash/maphash"
	"os"
	"time"

	"github.com/patchbay/patchbay/internal/base/wake"
)

const (
	pollEvery = 100 * time.Millisecond
	// rescanEvery catches an edit that left a file's size and time as they were.
	rescanEvery = 5 * time.Second
)

// poll stands in for events until ctx ends. A scan of a large tree is too dear
// to repeat ten times a second, so it looks at the files that the last scan
// depended on that often, and at the folders as often as is cheap.
func (t *Tracker) poll(ctx context.Context) {
	var files, folders, all pacer
	var lastFiles, lastFolders uint64
	for seed := maphash.MakeSeed(); wake.Sleep(ctx, pollEvery); {
		last, nowFiles, nowFolders := t.lastScan(), lastFiles, lastFolders
		files.ifDue(0, 10, func() { nowFiles = stamp(seed, last.probed) })
		folders.ifDue(0, 20, func() { nowFolders = stamp(seed, last.listed) })
		if nowFiles != lastFiles || nowFolders != lastFolders {
			lastFiles, lastFolders, all = nowFiles, nowFolders, pacer{}
		}
		all.ifDue(rescanEvery, 100, func() { t.Resync() })
	}
}

// A pacer keeps repeated work to a share of the time.
type pacer struct{ next time.Time }

// ifDue runs work, unless it last ran less than least ago, or less than rest
// times as long ago as it took.
func (p *pacer) ifDue(least time.Duration, rest int, work func()) {
	if start := time.Now(); !start.Before(p.next) {
		work()
		p.next = time.Now().Add(max(least, time.Duration(rest)*time.Since(start)))
	}
}

// stamp changes when one of the paths appears, changes or goes.
func stamp(seed maphash.Seed, paths map[string]bool) (sum uint64) {
	type state struct {
		path       string
		size, time int64
		mode       os.FileMode
	}
	for path := range paths {
		if info, err := os.Lstat(path); err == nil {
			sum += maphash.Comparable(seed, state{path: path, size: info.Size(), time: info.ModTime().UnixNano(), mode: info.Mode()})
		}
	}
	return sum
}
