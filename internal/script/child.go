package script

import (
	"encoding/json"
	"errors"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"syscall"
	"time"
)

const (
	// childName is the value of argv[0] under which this program runs a script.
	childName = "patchbay-script"
	// exitOutOfMemory is the exit code of a child that could not wait to say where its script was.
	exitOutOfMemory = 99
	// memoryCheckEvery is short enough that a script can fill only some megabytes in between.
	memoryCheckEvery = 2 * time.Millisecond
)

// init takes over a process that was started as a child, as package sandbox does
// for its helper. Whatever program has a Runner can then play the child.
func init() {
	if len(os.Args) > 0 && os.Args[0] == childName {
		runChild()
		syscall.Exit(0)
	}
}

// runChild runs the one script that standard input brings, and exits when that input ends.
func runChild() {
	// One thread runs the script, and another watches it, even on a single core.
	runtime.GOMAXPROCS(2)
	in := newInterpreter(json.NewEncoder(os.Stdout))
	orders := json.NewDecoder(os.Stdin)
	var first order
	if orders.Decode(&first) != nil {
		return
	}
	in.limits = *first.Limits
	in.answers = make(chan order, in.limits.CallsAtOnce+1)
	go watchMemory(in)
	go func() {
		for {
			var next order
			if orders.Decode(&next) != nil {
				syscall.Exit(0)
			}
			if next.Stop != "" {
				in.stop(errors.New(next.Stop))
			} else {
				in.answers <- next
			}
		}
	}()
	in.run(first.Script)
}

// watchMemory stops a script that keeps more than its limit. If one step of it
// takes much more, such as a huge array being filled, it ends the process instead.
func watchMemory(in *interpreter) {
	limit := uint64(in.limits.MemoryBytes)
	debug.SetMemoryLimit(int64(limit))
	samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	check := make(chan struct{})
	used := func(samples []metrics.Sample) uint64 {
		metrics.Read(samples)
		return samples[0].Value.Uint64() + samples[1].Value.Uint64()
	}
	// What is over the limit may be garbage. Collecting takes time, in which the watch must go on.
	go func(samples []metrics.Sample) {
		for range check {
			runtime.GC()
			if used(samples) > limit {
				in.stop(errOutOfMemory(in.limits))
			}
		}
	}(slices.Clone(samples))
	for range time.Tick(memoryCheckEvery) {
		switch now := used(samples); {
		case now > limit+limit/2:
			syscall.Exit(exitOutOfMemory)
		case now > limit:
			select {
			case check <- struct{}{}:
			default:
			}
		}
	}
}
