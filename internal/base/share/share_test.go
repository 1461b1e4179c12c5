package share_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/patchbay/patchbay/internal/base/share"
)

// takeAll takes slots for a holder until it is refused, and returns how many it got.
func takeAll(tally *share.Tally, holder string, limit int) (taken int) {
	for ; tally.Admits(holder, limit); taken++ {
		tally.Add(holder, 1)
	}
	return taken
}

func TestALoneUserHasItAllAndOthersStillHaveAShare(t *testing.T) {
	var tally share.Tally
	var got []int
	for user := range 7 {
		got = append(got, takeAll(&tally, fmt.Sprint(user), 60))
	}
	if want := "[60 30 20 10 1 1 1]"; fmt.Sprint(got) != want {
		t.Errorf("the users got %v, want %s", got, want)
	}
	tally.Add("0", -20)
	if tally.Admits("0", 60) {
		t.Error("a user who is over their share got back in while the limit is passed")
	}
}

func TestAQueueMakesOnlyTheGreedyWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var queue share.Queue
		take := func(ctx context.Context, holder string, amount int) <-chan *share.Lease {
			taken := make(chan *share.Lease, 1)
			go func() {
				if lease, err := queue.Take(ctx, holder, amount, 100); err == nil {
					taken <- lease
				} else if !errors.Is(err, context.Canceled) {
					t.Error(err)
				}
			}()
			synctest.Wait()
			return taken
		}
		first := <-take(t.Context(), "ann", 90)
		ctx, giveUp := context.WithCancel(t.Context())
		large, small := take(ctx, "ann", 50), take(t.Context(), "ann", 5)
		if len(large)+len(small) > 0 || !queue.IsContended() {
			t.Fatal("a request went past the limit, or overtook its holder's earlier one")
		}
		(<-take(t.Context(), "bob", 100)).Release()
		giveUp()
		(<-small).Release()

		second := <-take(t.Context(), "ann", 10)
		grown := make(chan error)
		go func() { grown <- second.Grow(t.Context(), 500, 100) }()
		synctest.Wait()
		if err := first.Grow(t.Context(), 500, 100); err != nil || !queue.IsContended() {
			t.Fatalf("only the oldest lease may pass the limit: %v", err)
		}
		first.Release()
		first.Release()
		if err := <-grown; err != nil {
			t.Error(err)
		}
	})
}
