package learning

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/gateway/search"
	"github.com/patchbay/patchbay/internal/store"
)

const (
	// everyone owns the lessons on which several users agree.
	everyone = ""
	// quorum is how many users must have a term for a tool before it counts for everyone.
	quorum = 3
	// maxVoters bounds the work of finding what users agree on: only the latest are counted.
	maxVoters = 200
)

// flush stores the backlog. After a failure the rest waits for the next change.
func (l *Learner) flush(ctx context.Context) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	for len(l.backlog) > 0 {
		if err := l.apply(ctx, <-l.backlog); err != nil {
			return err
		}
	}
	return nil
}

func (l *Learner) apply(ctx context.Context, c change) error {
	lesson, err := l.db.Lesson(ctx, c.userID, c.tool)
	if err != nil {
		return err
	}
	known := strings.Fields(lesson.Terms)
	lesson.Terms = ""
	if len(c.terms) > 0 {
		lesson.Terms = strings.Join(search.Remember(known, c.terms), " ")
	}
	if err := l.db.PutLesson(ctx, lesson); err != nil {
		return err
	}
	return l.recountAgreement(ctx, c.tool)
}

// recountAgreement rewrites everyone's lesson on a tool from those of its users.
func (l *Learner) recountAgreement(ctx context.Context, tool store.PinnedTool) error {
	lessons, err := l.db.LessonsOn(ctx, tool, maxVoters)
	if err != nil {
		return err
	}
	shared, err := l.db.Lesson(ctx, everyone, tool)
	agreed := strings.Join(agreedTerms(lessons), " ")
	if err != nil || agreed == shared.Terms {
		return err
	}
	shared.Terms = agreed
	return l.db.PutLesson(ctx, shared)
}

// agreedTerms returns, in order, the terms that the most users have, if those are a quorum.
func agreedTerms(lessons []store.Lesson) []string {
	users := map[string]int{}
	for _, lesson := range lessons {
		for _, term := range slices.Compact(slices.Sorted(strings.FieldsSeq(lesson.Terms))) {
			users[term]++
		}
	}
	maps.DeleteFunc(users, func(_ string, count int) bool { return count < quorum })
	terms := slices.SortedFunc(maps.Keys(users), func(a, b string) int { return cmp.Or(users[b]-users[a], cmp.Compare(a, b)) })
	return slices.Sorted(slices.Values(terms[:min(len(terms), search.MaxLearnedTerms)]))
}

// Forget removes a user's lessons, and with them their part in everyone's.
func (l *Learner) Forget(ctx context.Context, userID string) error {
	l.searches.Delete(userID)
	if err := l.flush(ctx); err != nil {
		return err
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	lessons, err := l.db.Lessons(ctx, userID, math.MaxInt32)
	for _, lesson := range lessons {
		err = cmp.Or(err, l.apply(ctx, change{userID: userID, tool: lesson.PinnedTool}))
	}
	l.shelves.Delete(userID)
	return err
}

// ForgetAll removes every lesson.
func (l *Learner) ForgetAll(ctx context.Context) error {
	l.searches.Clear()
	if err := l.flush(ctx); err != nil {
		return err
	}
	// The margin is for another replica's clock.
	return l.db.DeleteLessonsBefore(ctx, time.Now().Add(time.Hour))
}
