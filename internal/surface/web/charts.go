package web

import (
	"cmp"
	"slices"
	"time"

	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/store"
)

// A period is what the charts cover.
type period struct {
	name, start string
	step        time.Duration
	steps       int
}

var periods = []period{
	{name: "1h", start: "1 hour ago", step: 2 * time.Minute, steps: 30},
	{name: "24h", start: "24 hours ago", step: time.Hour, steps: 24},
	{name: "7d", start: "7 days ago", step: 6 * time.Hour, steps: 28},
}

// A chart is one measure over a period.
type chart struct {
	title, figure, unit, tone string
	bars                      []bar
}

// A bar is drawn pale from its value up to its peak.
type bar struct {
	value, peak int64
	label       string
}

func (d *dashboard) charts(r request, p period) ([]chart, error) {
	since := time.Now().Truncate(p.step).Add(-time.Duration(p.steps-1) * p.step)
	traffic, err := read(r, d.ops.Activity.Traffic, operation.Period{Since: since, Step: p.step})
	if err != nil {
		return nil, err
	}
	// Another replica's clock may be ahead.
	traffic = slices.DeleteFunc(traffic, func(t store.Traffic) bool { return t.Step >= int64(p.steps) })
	steps := make([][]store.Traffic, p.steps)
	for _, t := range traffic {
		steps[t.Step] = append(steps[t.Step], t)
	}
	var calls, failures, durations []bar
	for i, step := range steps {
		s := summarize(step)
		when := ", from " + ago(since.Add(time.Duration(i)*p.step))
		speed := pick(s.calls > 0, latency(s.median)+" median, "+latency(s.p95)+" p95", "No calls")
		calls = append(calls, bar{value: s.calls, peak: s.calls, label: count(s.calls, "call") + when})
		failures = append(failures, bar{value: s.errors, peak: s.errors, label: count(s.errors, "error") + when})
		durations = append(durations, bar{value: s.median, peak: s.p95, label: speed + when})
	}
	all := summarize(traffic)
	latencies := chart{title: "Latency", figure: "—", tone: "good", bars: durations}
	if all.calls > 0 {
		latencies.figure = latency(all.median)
		latencies.unit = "median, " + latency(all.p95) + " p95"
	}
	return []chart{
		{title: "Calls", figure: number(all.calls), tone: "busy", bars: calls},
		{title: "Errors", figure: number(all.errors), unit: percent(all.errors, all.calls) + " of calls", tone: "bad", bars: failures},
		latencies,
	}, nil
}

// A summary has its durations in microseconds, each within a tenth of the true one.
type summary struct{ calls, errors, median, p95 int64 }

// summarize reorders the histogram.
func summarize(histogram []store.Traffic) (s summary) {
	slices.SortFunc(histogram, func(a, b store.Traffic) int { return cmp.Compare(a.DurationUS/a.Calls, b.DurationUS/b.Calls) })
	for _, t := range histogram {
		s.calls, s.errors = s.calls+t.Calls, s.errors+t.Errors
	}
	var faster int64
	for _, t := range histogram {
		if 100*faster < 50*s.calls {
			s.median = t.DurationUS / t.Calls
		}
		if 100*faster < 95*s.calls {
			s.p95 = t.DurationUS / t.Calls
		}
		faster += t.Calls
	}
	return s
}

// height returns a value's share of the highest peak, in percent. Only zero is invisible.
func (c chart) height(value int64) float64 {
	if value == 0 {
		return 0
	}
	tallest := slices.MaxFunc(c.bars, func(a, b bar) int { return cmp.Compare(a.peak, b.peak) })
	return max(100*float64(value)/float64(tallest.peak), 2)
}
