package web

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/store"
)

const exportBatch = 500

// A callList is a page of the activity log.
type callList struct {
	filter  store.CallFilter
	calls   []store.Call
	more    bool
	servers []option
}

// link returns a path with the list's filter, and one further parameter.
func (l callList) link(path, name, value string) string {
	f := l.filter
	return link(path, "tool", f.Tool, "server", f.Server, "user", f.User, "outcome", string(f.Outcome), name, value)
}

func callFilter(r request, limit int) store.CallFilter {
	before, _ := strconv.ParseInt(r.field("before"), 10, 64) // Nonsense means the newest.
	return store.CallFilter{User: r.field("user"), Server: r.field("server"), Tool: r.field("tool"),
		Outcome: store.Outcome(r.field("outcome")), Before: before, Limit: limit}
}

func (d *dashboard) activityRoutes() {
	d.page("/activity", auth.Read, func(r request) (_ page, err error) {
		list := callList{filter: callFilter(r, pageSize+1), servers: serverOptions(d.Gateway.View(r.caller()))}
		if list.calls, err = d.Activity.Calls(r.Context(), r.by, list.filter); len(list.calls) > pageSize {
			list.calls, list.more = list.calls[:pageSize], true
		}
		return page{title: "Activity", body: activityPage(list), watch: []*wake.Signal{d.Activity.Changed()}}, err
	})
	d.export("activity.jsonl", "application/jsonl", "", func(w io.Writer, c store.Call) error { return json.NewEncoder(w).Encode(c) })
	// The byte order mark tells spreadsheets that this is UTF-8.
	d.export("activity.csv", "text/csv; charset=utf-8", "\ufeffid,at,duration_ms,user,method,server,tool,outcome,decision,arguments,result\n", writeRow)
}

// export adds a download of every call that the filter selects, newest first.
func (d *dashboard) export(name, contentType, header string, write func(io.Writer, store.Call) error) {
	d.signedIn("GET /"+name, auth.Read, func(w http.ResponseWriter, r request) error {
		filter := callFilter(r, exportBatch)
		calls, err := d.Activity.Calls(r.Context(), r.by, filter)
		if err != nil {
			return err
		}
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Content-Disposition", "attachment; filename="+name)
		_, err = io.WriteString(w, header)
		for err == nil && len(calls) > 0 {
			err, filter.Before = write(w, calls[0]), calls[0].ID
			if calls = calls[1:]; err == nil && len(calls) == 0 {
				calls, err = d.Activity.Calls(r.Context(), r.by, filter)
			}
		}
		if err != nil {
			panic(http.ErrAbortHandler) // so that part of the log does not pass for all of it
		}
		return nil
	})
}

func writeRow(w io.Writer, c store.Call) error {
	row := []string{strconv.FormatInt(c.ID, 10), c.At.Format(time.RFC3339Nano), fmt.Sprintf("%.3f", float64(c.DurationUS)/1000)}
	for _, text := range []string{c.User, c.Method, c.Server, c.Tool, string(c.Outcome), c.Decision, c.Arguments, c.Result} {
		// A spreadsheet would run a cell that starts like a formula.
		row = append(row, pick(strings.IndexAny(strings.TrimSpace(text), "=+-@＝＋－＠") == 0, "'"+text, text))
	}
	return csv.NewWriter(w).WriteAll([][]string{row})
}
