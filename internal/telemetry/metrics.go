// Package telemetry tells an operator's tools what a daemon does: metrics for
// Prometheus, and spans for an OpenTelemetry collector.
package telemetry

import (
	"maps"
	"net/http"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/patchbay/patchbay/internal/store"
)

// maxLabelValues bounds the servers, and the methods, that get series of their
// own. No label names a user or a tool.
const maxLabelValues = 200

// Metrics counts calls, and serves what it knows in Prometheus's format.
type Metrics struct {
	http.Handler
	registry  *prometheus.Registry
	calls     *prometheus.CounterVec
	durations *prometheus.HistogramVec

	mu               sync.Mutex
	servers, methods labelValues
}

// NewMetrics returns metrics that include the process's and the Go runtime's.
func NewMetrics() *Metrics {
	m := &Metrics{
		registry: prometheus.NewRegistry(), servers: labelValues{}, methods: labelValues{},
		calls: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "patchbay_calls_total", Help: "Calls that have ended.",
		}, []string{"server", "method", "outcome"}),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "patchbay_call_duration_seconds", Help: "How long calls took.", Buckets: prometheus.ExponentialBuckets(0.001, 4, 10),
		}, []string{"server"}),
	}
	m.registry.MustRegister(m.calls, m.durations, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.Handler = promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
	return m
}

// Gauge adds a metric that is read at each scrape. labels are constant.
func (m *Metrics) Gauge(name, help string, labels map[string]string, read func() float64) {
	m.registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: maps.Clone(labels)}, read))
}

// Count takes in a batch of the activity log, so no call waits for it.
func (m *Metrics) Count(calls []store.Call) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var counter prometheus.Counter
	var histogram prometheus.Observer
	var isChange bool // A change to a setting is logged, but is no call.
	for i := range calls {
		c := &calls[i]
		if i == 0 || c.Server != calls[i-1].Server || c.Method != calls[i-1].Method || c.Outcome != calls[i-1].Outcome {
			isChange = c.IsChange()
			if isChange {
				continue
			}
			server := m.servers.limit(c.Server)
			counter, histogram = m.calls.WithLabelValues(server, m.methods.limit(c.Method), string(c.Outcome)), m.durations.WithLabelValues(server)
		}
		if !isChange {
			counter.Inc()
			histogram.Observe(float64(c.DurationUS) / 1e6)
		}
	}
}

// labelValues are the values that a label has had.
type labelValues map[string]bool

func (seen labelValues) limit(value string) string {
	if !seen[value] && len(seen) >= maxLabelValues {
		return "(other)"
	}
	seen[value] = true
	return value
}
