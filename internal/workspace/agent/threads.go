package agent

import (
	"runtime"
	"sync"
)

// spareThreads is enough for the agent to go on answering, and to end processes.
const spareThreads = 8

// reserveThreads has Go's runtime make n threads now, which it then keeps. A
// workspace's commands can use up its limit on processes, which counts threads,
// and the runtime ends the program if it cannot make a thread that it needs.
func reserveThreads(n int) {
	var locked, done sync.WaitGroup
	locked.Add(n)
	for range n {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	done.Wait()
}
