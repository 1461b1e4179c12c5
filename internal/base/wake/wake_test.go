package wake

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestChangesMergesABurstAndLosesNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Signal
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		reads := 0
		for range s.Changes(ctx, time.Second) {
			reads++
			if reads == 1 {
				for range 100 {
					s.Broadcast()
				}
			}
		}
		if reads != 2 {
			t.Errorf("read %d times, want once at the start and once for the burst", reads)
		}
	})
}

func TestAnyWakesForEachSignal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signals := []*Signal{{}, {}}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		reads := 0
		for range Any(ctx, time.Second, signals...) {
			reads++
			if reads <= len(signals) {
				signals[reads-1].Broadcast()
			}
		}
		if reads != 3 {
			t.Errorf("read %d times, want once at the start and once for each signal", reads)
		}
	})
}
