package daemon

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/patchbay/patchbay/internal/base/wake"
)

const (
	memoryTick = 250 * time.Millisecond
	// The bytes allocated in a tick above which the daemon is busy, and below
	// which it is quiet.
	busyAbove  = 4 << 20
	quietBelow = 256 << 10
	// A busy daemon lets the garbage of busyTicks pile up, to at most maxHeadroom.
	// More would save few collections, and every fresh page costs a fault.
	busyTicks   = 2
	maxHeadroom = 48 << 20
	// worthReturning is how much must have been allocated for a quiet daemon to
	// collect and give memory back.
	worthReturning = 8 << 20
	// After loadTicks busy ticks in a row, which is longer than a start takes, the
	// memory is kept for a while. Load comes in bursts, and the next would fault it in again.
	loadTicks     = 3
	keepAfterLoad = 10 * time.Second
)

// PaceMemory fits the garbage collector to a daemon's life until ctx ends. Its
// live heap is a few megabytes, so by default a busy one collects dozens of
// times a second, and an idle one keeps its garbage for minutes. The setting is
// the whole process's, and GOGC overrides it.
//
// No fixed setting of the runtime does as well. In paired runs, the default took
// 8% more processor time for a small call with 32 callers, and 20% more for a
// result of 1 MiB. With 1,000 tools the daemon held 14 MB of private memory with
// this pacer, 22 MB with the default, and 32 MB with GOGC=400.
func PaceMemory(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	var before, returnedAt uint64
	var busyInARow int
	var keepUntil time.Time
	for percent := 100; wake.Sleep(ctx, memoryTick); {
		metrics.Read(samples)
		allocated, live := samples[0].Value.Uint64(), samples[1].Value.Uint64()
		recent := allocated - before
		busyInARow++
		if recent <= busyAbove || before == 0 {
			busyInARow = 0
		}
		if busyInARow >= loadTicks {
			keepUntil = time.Now().Add(keepAfterLoad)
		}
		switch {
		case busyInARow > 0:
			headroom := min(busyTicks*recent, maxHeadroom)
			if wanted := max(100, int(headroom/max(live, 4<<20))*100); wanted != percent {
				percent = wanted
				debug.SetGCPercent(percent)
			}
		case recent < quietBelow && allocated-returnedAt > max(worthReturning, live) && time.Now().After(keepUntil):
			percent, returnedAt = 100, allocated
			debug.SetGCPercent(percent)
			debug.FreeOSMemory()
		}
		before = allocated
	}
}
