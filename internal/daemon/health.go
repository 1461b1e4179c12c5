package daemon

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// readyWait is how long /readyz waits for servers that are slow to start.
	readyWait = 10 * time.Second
	// Checking the database reads all of it. So a verdict stands for checkRest
	// times as long as it took to reach, and nobody waits longer than checkWait for a new one.
	checkRest = 100
	checkWait = 500 * time.Millisecond
	// quickCheck is the length of a check that is cheap enough to repeat at once.
	quickCheck = 50 * time.Millisecond
)

// An integrityCheck keeps the latest verdict on the database's file, and renews it on demand.
type integrityCheck struct {
	mu      sync.Mutex
	damage  error
	dueAt   time.Time
	running chan struct{} // nil between checks, and closed as one ends
}

// verdict returns what is wrong with the file, if anything. check ends with ctx.
func (c *integrityCheck) verdict(ctx context.Context, check func(context.Context) error) error {
	c.mu.Lock()
	if c.running == nil && ctx.Err() == nil && !time.Now().Before(c.dueAt) {
		c.running = make(chan struct{})
		go c.run(ctx, check)
	}
	running := c.running
	c.mu.Unlock()
	if running != nil {
		select {
		case <-running:
		case <-time.After(checkWait):
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.damage
}

func (c *integrityCheck) run(ctx context.Context, check func(context.Context) error) {
	began := time.Now()
	damage := check(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.damage = damage
	c.dueAt = time.Now().Add(checkRest * max(0, time.Since(began)-quickCheck))
	close(c.running)
	c.running = nil
}

// wait returns once no check is running.
func (c *integrityCheck) wait() error {
	c.mu.Lock()
	running := c.running
	c.mu.Unlock()
	if running != nil {
		<-running
	}
	return nil
}

// storageProblem says why what the daemon stores is not safe, and what to do about it. It is nil if all is well.
func (d *Daemon) storageProblem() error {
	home := d.options.Home
	if info, err := os.Stat(home.Path("daemon.lock")); err != nil || !os.SameFile(info, d.lockFile) {
		const advice = `save what it holds with "patchbay backup", then end the process %d and start it again`
		return fmt.Errorf("the home %s has been deleted or replaced since the daemon started; "+advice, home, os.Getpid())
	}
	if err := d.DB.CheckFile(); err != nil {
		return fmt.Errorf(`%w; save what it holds with "patchbay backup", then restart the daemon and restore that`, err)
	}
	if err := d.integrity.verdict(d.stopping, d.DB.CheckIntegrity); err != nil {
		return fmt.Errorf("%w; end the process %d, move the file away, start again and restore a backup", err, os.Getpid())
	}
	return nil
}

// readiness returns the handler of /readyz. Anyone may ask, so it names the kind of trouble and no more.
func (d *Daemon) readiness() http.HandlerFunc {
	var wasReady atomic.Bool
	return func(w http.ResponseWriter, _ *http.Request) {
		var reason string
		switch {
		case d.stopping.Err() != nil, !wasReady.Load() && !d.Gateway.Settled() && time.Since(d.startedAt) < readyWait:
			reason = "not ready"
		case d.DB.Down():
			reason = "the database is not answering"
		case d.storageProblem() != nil:
			reason = StorageFailed
		}
		if reason != "" {
			http.Error(w, reason, http.StatusServiceUnavailable)
			return
		}
		wasReady.Store(true)
		fmt.Fprintln(w, "ok")
	}
}

// StorageFailed is what /readyz says of a daemon whose files are damaged or gone.
const StorageFailed = "the daemon's database or home is damaged, or has been deleted"
