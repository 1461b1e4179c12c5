package daemon

import (
	"net/http"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/version"
	"github.com/patchbay/patchbay/internal/gateway"
)

// Metrics returns the handler that writes the metrics for Prometheus.
func (d *Daemon) Metrics() http.Handler { return d.metrics }

// addGauges adds the metrics that are read from the services at each scrape.
func (d *Daemon) addGauges(sessions func() int) {
	m := d.metrics
	m.Gauge("patchbay_build_info", "Always 1.", map[string]string{"version": version.String()}, func() float64 { return 1 })
	m.Gauge("patchbay_sessions", "Open MCP sessions.", nil, func() float64 { return float64(sessions()) })
	m.Gauge("patchbay_database_up", "Whether the database answers.", nil, func() float64 {
		if d.DB.Down() {
			return 0
		}
		return 1
	})
	for _, level := range []string{"healthy", "degraded", "unhealthy"} {
		m.Gauge("patchbay_servers", "Servers by their health.", map[string]string{"health": level}, func() (n float64) {
			for _, s := range d.Gateway.View(&gateway.Caller{Identity: auth.Anonymous()}).Servers() {
				if string(s.Health().Level) == level {
					n++
				}
			}
			return n
		})
	}
}
