package learning

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/search"
	"github.com/patchbay/patchbay/internal/store"
)

const (
	// maxLessons bounds the tools that one user's lessons, or everyone's, are in force for.
	maxLessons = 2000
	// readTimeout is how long a search waits for lessons before it does without the latest.
	readTimeout = time.Second
)

// A shelf is one owner's lessons as they were read, ready for searching. It never changes.
type shelf struct {
	tools   []store.PinnedTool
	learned *search.Learned
	// outdated is closed once the owner's lessons have changed.
	outdated <-chan struct{}
}

// Usage returns what a user and everyone have taught, for a search of a snapshot.
func (l *Learner) Usage(ctx context.Context, userID string, snapshot *catalog.Snapshot) (usage []search.Usage) {
	for _, owner := range slices.Compact([]string{userID, everyone}) {
		if s := l.shelfOf(ctx, owner); s != nil && len(s.tools) > 0 {
			usage = append(usage, search.Usage{Learned: s.learned, Docs: l.place(owner, s.tools, snapshot)})
		}
	}
	return usage
}

// place finds learned tools among a snapshot's. One that has changed since is
// left out, and its owner's lesson on it is removed.
func (l *Learner) place(owner string, learned []store.PinnedTool, snapshot *catalog.Snapshot) []int {
	positions := make([]int, len(learned))
	for i, tool := range learned {
		positions[i] = snapshot.Position(tool.ServerID, tool.Tool)
		if positions[i] >= 0 && pinned(snapshot.Tools()[positions[i]]) != tool {
			positions[i] = -1
			// Other users' instances of the server may still list the old version.
			if owner != everyone {
				l.enqueue(change{userID: owner, tool: tool})
			}
		}
	}
	return positions
}

// shelfOf returns an owner's lessons. It returns older ones, or nil, if the database does not answer.
func (l *Learner) shelfOf(ctx context.Context, owner string) *shelf {
	stored, _ := l.shelves.Load(owner)
	last, _ := stored.(*shelf)
	if last != nil {
		select {
		case <-last.outdated:
		default:
			return last
		}
	}
	fresh := &shelf{outdated: l.db.Signal(store.LessonsTopic(owner)).Wait()}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	lessons, err := l.db.Lessons(ctx, owner, maxLessons)
	if err != nil {
		slog.Debug("a search goes without what has been learned", "error", err)
		return last
	}
	var terms [][]string
	for _, lesson := range lessons {
		fresh.tools, terms = append(fresh.tools, lesson.PinnedTool), append(terms, strings.Fields(lesson.Terms))
	}
	fresh.learned = search.NewLearned(terms)
	l.shelves.Store(owner, fresh)
	return fresh
}
