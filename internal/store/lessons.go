package store

import (
	"context"
	"errors"
	"time"
)

// LessonsTopic changes with one user's lessons, or for "" with those that all share.
func LessonsTopic(userID string) Topic { return Topic("lessons " + userID) }

// A PinnedTool is one version of a server's tool.
type PinnedTool struct{ ServerID, Tool, Pin string }

// A Lesson has the terms of the searches that led a user to a tool.
type Lesson struct {
	// UserID is empty in a lesson on which several users agree.
	UserID string
	PinnedTool
	// Terms are separated by spaces.
	Terms string
}

const (
	selectLessons = `SELECT user_id, server_id, tool, pin, terms FROM lessons `
	whereLesson   = `WHERE user_id = $1 AND server_id = $2 AND tool = $3 AND pin = $4`
)

func (l *Lesson) fields() []any { return []any{&l.UserID, &l.ServerID, &l.Tool, &l.Pin, &l.Terms} }

// Lessons returns a user's latest lessons.
func (db *DB) Lessons(ctx context.Context, userID string, limit int) ([]Lesson, error) {
	return queryAll[Lesson](ctx, db.read, selectLessons+`WHERE user_id = $1 ORDER BY learned_at DESC LIMIT $2`, userID, limit)
}

// Lesson returns a user's lesson on a tool, which has no terms if there is none.
func (db *DB) Lesson(ctx context.Context, userID string, tool PinnedTool) (Lesson, error) {
	lesson, err := queryOne[Lesson](ctx, db.read, selectLessons+whereLesson, userID, tool.ServerID, tool.Tool, tool.Pin)
	if errors.Is(err, ErrNotFound) {
		return Lesson{UserID: userID, PinnedTool: tool}, nil
	}
	return lesson, err
}

// LessonsOn returns users' latest lessons on one tool.
func (db *DB) LessonsOn(ctx context.Context, tool PinnedTool, limit int) ([]Lesson, error) {
	const query = selectLessons + `WHERE server_id = $1 AND tool = $2 AND pin = $3 AND user_id <> '' ORDER BY learned_at DESC LIMIT $4`
	return queryAll[Lesson](ctx, db.read, query, tool.ServerID, tool.Tool, tool.Pin, limit)
}

// PutLesson stores a lesson, or removes one that has no terms.
func (db *DB) PutLesson(ctx context.Context, l Lesson) error {
	if l.Terms == "" {
		return db.deleteLessons(ctx, LessonsTopic(l.UserID), whereLesson, l.UserID, l.ServerID, l.Tool, l.Pin)
	}
	return db.execAndNotify(ctx, LessonsTopic(l.UserID), `INSERT INTO lessons (user_id, server_id, tool, pin, terms, learned_at)
		VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (user_id, server_id, tool, pin) DO UPDATE SET terms = excluded.terms, learned_at = excluded.learned_at`,
		l.UserID, l.ServerID, l.Tool, l.Pin, l.Terms, micros(now()))
}

// DeleteLessonsBefore removes everyone's lessons that nothing has added to since a time.
func (db *DB) DeleteLessonsBefore(ctx context.Context, cutoff time.Time) error {
	return db.deleteLessons(ctx, allTopics, `WHERE learned_at <= $1`, micros(cutoff))
}

func (db *DB) deleteLessons(ctx context.Context, topic Topic, where string, args ...any) error {
	if err := db.execAndNotify(ctx, topic, `DELETE FROM lessons `+where, args...); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}

// MostUsedTools returns "server/tool" for the tools in a user's latest successful calls, the most used first.
func (db *DB) MostUsedTools(ctx context.Context, userName string, latest int) ([]string, error) {
	return queryTexts(ctx, db.read, `SELECT server || '/' || tool
		FROM (SELECT id, method, server, tool, outcome FROM activity WHERE user_name = $1 ORDER BY id DESC LIMIT $2) AS latest
		WHERE method = 'tools/call' AND outcome = 'ok' GROUP BY server, tool ORDER BY COUNT(*) DESC, MAX(id) DESC`, userName, latest)
}
