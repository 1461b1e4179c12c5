// Package learning lets search learn from use. When a user searches and then
// calls one of the results, the query's terms become a lesson on that tool.
//
// A lesson is its user's own. A term counts for everyone only once several users
// have it for the same tool, so that no one user can steer or read another's searches.
package learning

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/base/redact"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/search"
	"github.com/patchbay/patchbay/internal/store"
)

const (
	// A call is credited to one of its user's latest searches, if it comes soon enough.
	searchesKept = 16
	searchWindow = 10 * time.Minute

	// maxBacklog bounds the lessons that wait for the database. More are dropped.
	maxBacklog = 1024
	// lessonLifetime ends a lesson that nothing adds to, such as one on a server that is gone.
	lessonLifetime = 180 * 24 * time.Hour
)

// A Learner watches searches and calls, and keeps the lessons.
type Learner struct {
	db      *store.DB
	secrets *redact.Set
	// searches maps a user's id to their *latestSearches. Every call reads it, which takes no lock.
	searches sync.Map
	// shelves maps a user's id, or everyone, to the *shelf that was last read for them.
	shelves sync.Map

	// backlog has the changes that Run has yet to store, and waiting wakes it.
	backlog chan change
	waiting wake.Flag
	// writing is held while changes are stored, so that a Forget comes after all earlier ones.
	writing sync.Mutex
}

// A change adds terms to a user's lesson on a tool. Without terms it removes the lesson.
type change struct {
	userID string
	tool   store.PinnedTool
	terms  []string
}

// New returns a Learner, which stores nothing unless Run is running.
func New(db *store.DB, secrets *redact.Set) *Learner {
	return &Learner{db: db, secrets: secrets, backlog: make(chan change, maxBacklog), waiting: wake.NewFlag()}
}

type pastSearch struct {
	query string
	at    time.Time
	// uncalled has the paths of the results that have not been called since.
	uncalled []string
}

// latestSearches are one user's, oldest first.
type latestSearches struct {
	mu   sync.Mutex
	list []pastSearch
}

// NoteSearch remembers for a while which tools a user's query found.
func (l *Learner) NoteSearch(userID, query string, found []catalog.Offered) {
	if len(found) == 0 || userID == everyone {
		return
	}
	past := pastSearch{query: query, at: time.Now()}
	for _, tool := range found {
		past.uncalled = append(past.uncalled, tool.Path)
	}
	stored, _ := l.searches.LoadOrStore(userID, new(latestSearches))
	latest := stored.(*latestSearches)
	latest.mu.Lock()
	defer latest.mu.Unlock()
	latest.list = append(slices.Delete(latest.list, 0, max(0, len(latest.list)+1-searchesKept)), past)
}

// NoteCall learns from a successful call, if the user has just found its tool. It never waits.
func (l *Learner) NoteCall(userID string, tool catalog.Offered) {
	stored, hasSearched := l.searches.Load(userID)
	if !hasSearched {
		return
	}
	query := stored.(*latestSearches).take(tool.Path)
	if query == "" {
		return
	}
	query = strings.ReplaceAll(l.secrets.Text(query), redact.Mark, " ")
	if terms := search.LearnableTerms(query); len(terms) > 0 {
		l.enqueue(change{userID: userID, tool: pinned(tool), terms: terms})
	}
}

// take returns the latest query that found a tool, or "". The earlier ones did
// not lead to the call, and later calls of the tool teach nothing new.
func (s *latestSearches) take(path string) (query string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.list = slices.DeleteFunc(s.list, func(past pastSearch) bool { return time.Since(past.at) > searchWindow })
	for i, past := range s.list {
		if at := slices.Index(past.uncalled, path); at >= 0 {
			query, s.list[i].uncalled = past.query, slices.Delete(past.uncalled, at, at+1)
		}
	}
	return query
}

func pinned(tool catalog.Offered) store.PinnedTool {
	return store.PinnedTool{ServerID: tool.Server.ID, Tool: tool.Name, Pin: tool.Server.Offer.Pin(tool.Entry)}
}

func (l *Learner) enqueue(c change) {
	select {
	case l.backlog <- c:
		l.waiting.Raise()
	default:
	}
}

// Run stores lessons as they come and removes old ones, until ctx ends.
func (l *Learner) Run(ctx context.Context) {
	// The first comes soon, since a laptop's daemon may never run for a day.
	cleaning := time.NewTimer(time.Minute)
	defer cleaning.Stop()
	for ctx.Err() == nil {
		var err error
		select {
		case <-l.waiting:
		case <-ctx.Done():
		case <-cleaning.C:
			err = l.db.DeleteLessonsBefore(ctx, time.Now().Add(-lessonLifetime))
			cleaning.Reset(24 * time.Hour)
		}
		// What was learned just before a shutdown is stored too.
		writing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		if err := cmp.Or(l.flush(writing), err); err != nil {
			slog.Warn("what search has learned was not stored", "error", err)
		}
		cancel()
	}
}
