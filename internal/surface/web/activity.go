package web

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/store"
)

const exportBatch = 500

// A callList is a page of the activity log.
type callList struct {
	filter  store.CallFilter
	calls   []store.Call
	more    bool
	servers []option
	// tools and users are the names that the filter offers.
	tools, users []string
	// since and until are the filter's, as they were written.
	since, until string
}

// link returns a path with the list's filter, and one further parameter.
func (l callList) link(path, name, value string) string {
	f := l.filter
	return link(path, "tool", f.PartOfTool, "server", f.Server, "user", f.PartOfUser, "outcome", string(f.Outcome),
		"since", l.since, "until", l.until, name, value)
}

func callFilter(r request, limit int) (store.CallFilter, error) {
	since, until, err := config.ParseTimeRange(r.field("since"), r.field("until"))
	if err != nil {
		return store.CallFilter{}, fault.Invalid.Errorf("%w", err)
	}
	before, _ := strconv.ParseInt(r.field("before"), 10, 64) // Nonsense means the newest.
	return store.CallFilter{PartOfUser: r.field("user"), Server: r.field("server"), PartOfTool: r.field("tool"),
		Outcome: store.Outcome(r.field("outcome")), Since: since, Until: until, Before: before, Limit: limit}, nil
}

func (d *dashboard) activityRoutes() {
	d.page("/activity", d.ops.Activity.Calls.Declaration, d.activityPage)
	d.export("activity.jsonl", "application/jsonl", "", func(w io.Writer, c store.Call) error { return json.NewEncoder(w).Encode(c) })
	// The byte order mark tells spreadsheets that this is UTF-8.
	d.export("activity.csv", "text/csv; charset=utf-8",
		"\ufeffid,at,duration_ms,user,method,server,tool,outcome,decision,arguments,result,client,project\n", writeRow)
}

func (d *dashboard) activityPage(r request) (page, error) {
	view, err := read(r, d.ops.Tools.List, operation.ToolsQuery{})
	if err != nil {
		return page{}, err
	}
	// One call more than the page has shows whether there are more.
	filter, err := callFilter(r, pageSize+1)
	if err != nil {
		return page{}, err
	}
	list := callList{filter: filter, servers: serverOptions(view), since: r.field("since"), until: r.field("until")}
	if list.calls, err = read(r, d.ops.Activity.Calls, list.filter); err != nil {
		return page{}, err
	}
	people, err := readIfAllowed(r, d.ops.Users.List, none)
	list.offerNames(view, people)
	if len(list.calls) > pageSize {
		list.calls = list.calls[:pageSize]
		list.more = true
	}
	return page{title: "Activity", body: activityPage(list), watch: []*wake.Signal{d.ops.Changes.Activity}}, err
}

// maxOffered bounds the names that a filter offers. Typing more of one finds the rest.
const maxOffered = 200

// offerNames finds the known tools, users and servers that fit what has been typed so far.
func (l *callList) offerNames(view *gateway.View, people []auth.Person) {
	for server, tool := range view.Entries(catalog.Tool) {
		if l.filter.Server == "" || server.Name == l.filter.Server {
			l.tools = append(l.tools, tool.Name)
		}
	}
	for _, person := range people {
		l.users = append(l.users, person.Name)
	}
	// The log also has the names of what has since been removed.
	servers := []string{l.filter.Server}
	for _, call := range l.calls {
		l.tools, l.users, servers = append(l.tools, call.Tool), append(l.users, call.User), append(servers, call.Server)
	}
	for _, name := range servers {
		if !slices.ContainsFunc(l.servers, func(o option) bool { return o.value == name }) {
			l.servers = append(l.servers, option{name, name})
		}
	}
	l.tools, l.users = namesWith(l.tools, l.filter.PartOfTool), namesWith(l.users, l.filter.PartOfUser)
}

func namesWith(names []string, part string) []string {
	names = slices.DeleteFunc(names, func(name string) bool {
		return name == "" || !strings.Contains(strings.ToLower(name), strings.ToLower(part))
	})
	slices.Sort(names)
	names = slices.Compact(names)
	return names[:min(len(names), maxOffered)]
}

// export adds a download of every call that the filter selects, newest first.
func (d *dashboard) export(name, contentType, header string, write func(io.Writer, store.Call) error) {
	op := d.ops.Activity.Calls
	d.signedIn("GET /"+name, op.Declaration, func(w http.ResponseWriter, r request) error {
		filter, err := callFilter(r, exportBatch)
		if err != nil {
			return err
		}
		batch, err := read(r, op, filter)
		if err != nil {
			return err
		}
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Content-Disposition", "attachment; filename="+name)
		_, err = io.WriteString(w, header)
		abortOn(err)
		for len(batch) > 0 {
			for _, call := range batch {
				abortOn(write(w, call))
				filter.Before = call.ID
			}
			batch, err = read(r, op, filter)
			abortOn(err)
		}
		return nil
	})
}

// abortOn breaks a download off, so that a part of the log does not pass for all of it.
func abortOn(err error) {
	if err != nil {
		panic(http.ErrAbortHandler)
	}
}

func writeRow(w io.Writer, c store.Call) error {
	row := []string{strconv.FormatInt(c.ID, 10), c.At.Format(time.RFC3339Nano), fmt.Sprintf("%.3f", float64(c.DurationUS)/1000)}
	for _, text := range []string{c.User, c.Method, c.Server, c.Tool, string(c.Outcome), c.Decision, c.Arguments, c.Result, c.Client, c.Project} {
		row = append(row, spreadsheetText(text))
	}
	return csv.NewWriter(w).WriteAll([][]string{row})
}

// spreadsheetText keeps a spreadsheet from running a cell that starts like a formula.
func spreadsheetText(text string) string {
	return pick(strings.IndexAny(strings.TrimSpace(text), "=+-@＝＋－＠") == 0, "'"+text, text)
}
