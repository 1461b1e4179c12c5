package api

import (
	"slices"

	"github.com/patchbay/patchbay/internal/base/fault"
)

// Paging are the parameters of a list that is held in memory.
type Paging struct {
	Cursor string `query:"cursor" doc:"The next_cursor of the page before."`
	Limit  int    `query:"limit" minimum:"0" doc:"The most items to return. Without it, all are."`
}

// Page is part of every list.
type Page struct {
	NextCursor string `json:"next_cursor,omitempty" doc:"Present if there is more."`
}

// page cuts a page from items. A cursor is the key of the last item seen.
func page[T any](items []T, p Paging, key func(T) string) ([]T, Page, error) {
	if p.Cursor != "" {
		last := slices.IndexFunc(items, func(item T) bool { return key(item) == p.Cursor })
		if last < 0 {
			return nil, Page{}, fault.Invalid.Errorf("the cursor is unknown or out of date; start from the first page")
		}
		items = items[last+1:]
	}
	if p.Limit > 0 && len(items) > p.Limit {
		return items[:p.Limit], Page{NextCursor: key(items[p.Limit-1])}, nil
	}
	return append([]T{}, items...), Page{}, nil
}
