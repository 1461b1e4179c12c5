package api

import (
	"context"
	"strconv"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/store"
)

// A CallList is a page of the activity log.
type CallList struct {
	Calls []store.Call `json:"calls"`
	Page
}

type activityQuery struct {
	User    string `query:"user"`
	Server  string `query:"server"`
	Tool    string `query:"tool"`
	Outcome string `query:"outcome" enum:"ok,error,denied,cancelled"`
	Cursor  int64  `query:"cursor" doc:"The next_cursor of the page before."`
	After   int64  `query:"after" default:"-1" doc:"Give the calls after this id, oldest first."`
	Limit   int    `query:"limit" default:"50" minimum:"1" maximum:"1000"`
	TimeRange
}

// An activityMark is the body of activity.changed.
type activityMark struct {
	LastID int64 `json:"last_id"`
}

func (a *API) activityRoutes() {
	calls := a.ops.Activity.Calls
	publish(a, "activity.changed", calls, store.CallFilter{Limit: 1}, func(latest []store.Call) (mark activityMark) {
		if len(latest) > 0 {
			mark.LastID = latest[0].ID
		}
		return mark
	}, a.ops.Changes.Activity)

	jsonRoute(a, endpoint{pattern: "GET /activity", summary: "Read the activity log, newest first"}, calls.Declaration,
		func(ctx context.Context, c operation.Caller, query *activityQuery) (list CallList, err error) {
			filter := query.filter()
			if filter.Since, filter.Until, err = config.ParseTimeRange(query.Since, query.Until); err != nil {
				return list, fault.Invalid.Errorf("%w", err)
			}
			list.Calls, err = calls.Do(ctx, c, filter)
			if len(list.Calls) > query.Limit {
				list.Calls = list.Calls[:query.Limit]
				list.NextCursor = strconv.FormatInt(list.Calls[query.Limit-1].ID, 10)
			}
			return list, err
		})
}

// filter asks for one call more than the page has, which shows whether there are more.
func (q *activityQuery) filter() store.CallFilter {
	filter := store.CallFilter{User: q.User, Server: q.Server, Tool: q.Tool, Outcome: store.Outcome(q.Outcome), Limit: q.Limit + 1}
	if q.After >= 0 {
		filter.After = new(max(q.After, q.Cursor))
	} else {
		filter.Before = q.Cursor
	}
	return filter
}
