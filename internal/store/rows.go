package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"time"
)

// A record is a struct that a row is read into.
type record[T any] interface {
	*T
	// fields returns a destination for each selected column, in order.
	fields() []any
}

// A querier is a pool or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// queryAll returns every row of a query.
func queryAll[T any, R record[T]](ctx context.Context, q querier, query string, args ...any) ([]T, error) {
	turn, err := awaitTurn(ctx, q)
	if err != nil {
		return nil, err
	}
	defer turn.Release()
	rows, err := q.QueryContext(ctx, query, args...)
	if sqlState(err) == invalidText {
		return []T{}, nil // Nothing stored can match it.
	} else if err != nil {
		return nil, markOutage(err)
	}
	defer rows.Close()
	records := []T{}
	for rows.Next() {
		var r T
		if err := rows.Scan(R(&r).fields()...); err != nil {
			return nil, err
		}
		records = append(records, r)
	}
	return records, markOutage(rows.Err())
}

// queryOne returns the first row of a query, or ErrNotFound.
func queryOne[T any, R record[T]](ctx context.Context, q querier, query string, args ...any) (T, error) {
	records, err := queryAll[T, R](ctx, q, query, args...)
	if err == nil && len(records) == 0 {
		err = ErrNotFound
	}
	if err != nil {
		return *new(T), err
	}
	return records[0], nil
}

type textRow string

func (t *textRow) fields() []any { return []any{(*string)(t)} }

// queryTexts returns the one column of every row of a query.
func queryTexts(ctx context.Context, q querier, query string, args ...any) ([]string, error) {
	rows, err := queryAll[textRow](ctx, q, query, args...)
	texts := make([]string, len(rows))
	for i, row := range rows {
		texts[i] = string(row)
	}
	return texts, err
}

// micros stores a time as microseconds since 1970, and the zero time as 0.
// Pass micros(t) as an argument, and scan into (*micros)(&t).
type micros time.Time

func (m micros) Value() (driver.Value, error) {
	if time.Time(m).IsZero() {
		return int64(0), nil
	}
	return time.Time(m).UnixMicro(), nil
}

func (m *micros) Scan(src any) error {
	n, ok := src.(int64)
	if !ok {
		return fmt.Errorf("a time is stored as %T", src)
	}
	*m = micros{}
	if n != 0 {
		*m = micros(time.UnixMicro(n).UTC())
	}
	return nil
}

// asJSON stores what v points to as JSON in a TEXT column.
type asJSON struct{ v any }

func (j asJSON) Value() (driver.Value, error) {
	data, err := json.Marshal(j.v)
	return string(data), err
}

func (j asJSON) Scan(src any) error {
	text, ok := src.(string)
	if !ok {
		return fmt.Errorf("JSON is stored as %T", src)
	}
	return json.Unmarshal([]byte(text), j.v)
}
