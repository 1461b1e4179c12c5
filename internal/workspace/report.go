package workspace

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
)

const (
	maxSummary = 160
	maxLink    = 2000
	maxLogLine = 2000
)

// TaskStates are the states that a task can be reported in.
var TaskStates = []string{"working", "idle", "complete", "failure"}

// Report stores how the work in a workspace is going.
func (r *Records) Report(ctx context.Context, c *auth.Identity, name string, task store.Task) (Workspace, error) {
	task.Summary, task.ReportedAt = printable(strings.Join(strings.Fields(task.Summary), " ")), time.Now().UTC()
	if n := utf8.RuneCountInString(task.Summary); n == 0 || n > maxSummary {
		return Workspace{}, fault.Invalid.Errorf("summary must have 1 to %d characters, and has %d", maxSummary, n)
	}
	if !slices.Contains(TaskStates, task.State) {
		return Workspace{}, fault.Invalid.Errorf("state %q is not one of %s", task.State, strings.Join(TaskStates, ", "))
	}
	if u, err := url.Parse(task.Link); task.Link != "" && (err != nil || u.Scheme != "http" && u.Scheme != "https" || len(task.Link) > maxLink) {
		return Workspace{}, fault.Invalid.Errorf("link must be an http or https URL of at most %d characters", maxLink)
	}
	w, err := r.find(ctx, c, name)
	if err != nil {
		return Workspace{}, err
	}
	w, err = r.db.UpdateWorkspace(ctx, w.ID, func(w *store.Workspace) error {
		if task.State == "working" && w.State != Running && w.State != Starting {
			return notRunning(*w)
		}
		w.Status.Task = &task
		return nil
	})
	return view(w), err
}

// Logs returns the last lines of a workspace's log that come after the line with
// the id after: up to limit, or 200.
func (r *Records) Logs(ctx context.Context, c *auth.Identity, name string, after int64, limit int) ([]store.LogLine, error) {
	w, err := r.find(ctx, c, name)
	if err != nil {
		return nil, err
	}
	r.logRefusals(ctx, w)
	return r.db.WorkspaceLog(ctx, w.ID, after, cmp.Or(max(limit, 0), 200))
}

// logRefusals moves what a workspace's sandbox has refused into the workspace's
// log. The sandbox cannot write there itself, since it runs without the daemon.
func (r *Records) logRefusals(ctx context.Context, w store.Workspace) {
	spec := specOf(w)
	driver, _ := r.drivers.of(spec) // Without a driver there is nothing to take.
	if sandboxer, ok := driver.(Sandboxer); ok && spec.Template.Egress != nil {
		r.appendLog(ctx, w.ID, sandboxer.TakeRefusals(spec))
	}
}

// appendLog adds the lines of text to a workspace's log.
func (r *Records) appendLog(ctx context.Context, id, text string) {
	var lines []string
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		lines = append(lines, printable(strings.ToValidUTF8(line[:min(len(line), maxLogLine)], "")))
	}
	if len(lines) > 0 {
		warnUnlessCanceled(ctx, "write a workspace's log", r.db.AppendWorkspaceLog(ctx, id, lines...))
	}
}

// printable drops the characters that would steer a reader's terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\t' {
			return -1
		}
		return r
	}, text)
}
