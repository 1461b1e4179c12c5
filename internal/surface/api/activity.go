package api

import (
	"context"
	"strconv"

	"github.com/patchbay/patchbay/internal/access/auth"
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
}

// An activityMark is the body of activity.changed.
type activityMark struct {
	LastID int64 `json:"last_id"`
}

func (a *API) activityRoutes() {
	publish(a, "activity.changed", a.Activity.Changed(), func(ctx context.Context, by *auth.Identity) (activityMark, error) {
		calls, err := a.Activity.Calls(ctx, by, store.CallFilter{Limit: 1})
		if len(calls) == 0 {
			return activityMark{}, err
		}
		return activityMark{calls[0].ID}, nil
	})
	route(a, op{pattern: "GET /activity", right: auth.Read, summary: "Read the activity log, newest first"},
		func(ctx context.Context, by *auth.Identity, in *activityQuery) (list CallList, err error) {
			filter := store.CallFilter{User: in.User, Server: in.Server, Tool: in.Tool, Outcome: store.Outcome(in.Outcome), Before: in.Cursor, Limit: in.Limit + 1}
			if in.After >= 0 {
				filter.Before, filter.After = 0, new(max(in.After, in.Cursor))
			}
			if list.Calls, err = a.Activity.Calls(ctx, by, filter); len(list.Calls) > in.Limit {
				list.Calls = list.Calls[:in.Limit]
				list.NextCursor = strconv.FormatInt(list.Calls[in.Limit-1].ID, 10)
			}
			return list, err
		})
}
