package workspace

import (
	"context"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/panics"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

// asText makes output valid UTF-8 without making it longer.
func asText(output []byte) string { return strings.ToValidUTF8(string(output), "?") }

// trimPartialRune drops a character that was cut off at the end of p.
func trimPartialRune(p []byte) []byte {
	for i := len(p) - 1; i >= max(0, len(p)-utf8.UTFMax); i-- {
		if utf8.RuneStart(p[i]) {
			if !utf8.FullRune(p[i:]) {
				return p[:i]
			}
			break
		}
	}
	return p
}

// trimContinuation drops a character that was cut off at the start of p.
func trimContinuation(p []byte) []byte {
	for i := 1; i < utf8.UTFMax && len(p) > 0 && !utf8.RuneStart(p[0]); i++ {
		p = p[1:]
	}
	return p
}

// throttleProgress passes the latest output on to progress at most once in each
// progressGap. While there is none, it sends an empty report at each heartbeat.
func throttleProgress(progress Progress) (report func(string), stop func()) {
	if progress == nil {
		return func(string) {}, func() {}
	}
	var mu sync.Mutex
	var pending []byte
	flush := func() bool {
		mu.Lock()
		whole := trimPartialRune(pending)
		pending = pending[len(whole):]
		mu.Unlock()
		if len(whole) > 0 {
			progress(asText(trimContinuation(whole)))
		}
		return len(whole) > 0
	}
	done := make(chan struct{})
	var wg sync.WaitGroup
	flushUntilDone := func() {
		ticker := time.NewTicker(progressGap)
		defer ticker.Stop()
		for last := time.Now(); ; {
			select {
			case <-done:
				flush()
				return
			case <-ticker.C:
			}
			if flush() {
				last = time.Now()
			} else if time.Since(last) >= heartbeat {
				progress("")
				last = time.Now()
			}
		}
	}
	wg.Go(func() { panics.Log("a report of progress", flushUntilDone) })
	report = func(text string) {
		mu.Lock()
		defer mu.Unlock()
		pending = append(pending, text...)
		pending = pending[max(0, len(pending)-keptAtEachEnd):]
	}
	return report, func() { close(done); wg.Wait() }
}

// An OutputQuery asks for a page of a process's output.
type OutputQuery struct {
	ProcessID string `json:"process_id" jsonschema:"From workspace_exec."`
	Offset    int64  `json:"offset,omitempty" jsonschema:"The byte to start at: 0, the last next_offset, or a negative number to count from the end."`
	WaitMS    int64  `json:"wait_ms,omitempty" jsonschema:"Wait up to this long, at most 120000, for the process to exit first."`
}

// An Output is a page of a process's output. Truncated says that more follows.
type Output struct {
	Result
	// Offset is later than asked if that part is no longer kept.
	Offset     int64 `json:"offset"`
	NextOffset int64 `json:"next_offset"`
	TotalBytes int64 `json:"total_bytes"`
}

// Output reads a page of the output of a process that Exec started.
func (cs *Commands) Output(ctx context.Context, c *auth.Identity, name string, q OutputQuery) (Output, error) {
	client, err := cs.agents.Client(ctx, c, name)
	if err != nil {
		return Output{}, err
	}
	page, err := client.ReadProcessOutput(ctx, &agentv1.ReadProcessOutputRequest{
		Id: q.ProcessID, Offset: q.Offset, Limit: maxOutput, WaitMs: min(q.WaitMS, maxWait.Milliseconds()),
	})
	if err != nil {
		return Output{}, cs.agents.Error(err)
	}
	out := Output{Result: resultOf(page.Process), Offset: page.Offset, TotalBytes: page.Process.GetOutputBytes()}
	out.Truncated = page.Offset+int64(len(page.Output)) < out.TotalBytes
	if out.Running || len(page.Output) == maxOutput {
		page.Output = trimPartialRune(page.Output)
	}
	out.Output, out.NextOffset = asText(page.Output), page.Offset+int64(len(page.Output))
	return out, nil
}
