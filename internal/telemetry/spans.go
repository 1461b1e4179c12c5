package telemetry

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/base/version"
	"github.com/patchbay/patchbay/internal/base/wake"
)

// Spans are sent as OTLP over HTTP in JSON. The official exporter would link
// gRPC into every `patchbay mcp` for the sake of one small POST.
const (
	// Beyond maxQueued, spans are dropped: a slow collector must not slow calls.
	maxQueued     = 8192
	exportEvery   = time.Second
	exportTimeout = 2 * time.Second

	kindServer  = 2
	statusError = 2
)

// A Tracer makes spans and exports them.
type Tracer struct {
	endpoint string
	header   http.Header
	service  string
	ended    chan *Span
}

// NewTracer returns the tracer that the standard OTEL variables describe, or
// nil if they name no collector. Run must be running for spans to be sent.
func NewTracer(getenv func(string) string) (*Tracer, error) {
	endpoint := getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
	if base := getenv("OTEL_EXPORTER_OTLP_ENDPOINT"); endpoint == "" && base != "" {
		endpoint = strings.TrimRight(base, "/") + "/v1/traces"
	}
	if endpoint == "" || getenv("OTEL_TRACES_EXPORTER") == "none" || strings.EqualFold(getenv("OTEL_SDK_DISABLED"), "true") {
		return nil, nil
	}
	if u, err := url.Parse(endpoint); err != nil || u.Scheme != "http" && u.Scheme != "https" ||
		cmp.Or(getenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"), getenv("OTEL_EXPORTER_OTLP_PROTOCOL")) == "grpc" {
		return nil, fmt.Errorf("spans are sent only over HTTP; set OTEL_EXPORTER_OTLP_ENDPOINT to an address such as %s", "http://collector:4318")
	}
	t := &Tracer{endpoint: endpoint, service: cmp.Or(getenv("OTEL_SERVICE_NAME"), "patchbay"),
		header: http.Header{"Content-Type": {"application/json"}}, ended: make(chan *Span, maxQueued)}
	for pair := range strings.SplitSeq(cmp.Or(getenv("OTEL_EXPORTER_OTLP_TRACES_HEADERS"), getenv("OTEL_EXPORTER_OTLP_HEADERS")), ",") {
		if name, value, ok := strings.Cut(pair, "="); ok {
			decoded, _ := url.PathUnescape(value) // Then it is meant as it stands.
			t.header.Set(strings.TrimSpace(name), strings.TrimSpace(cmp.Or(decoded, value)))
		}
	}
	return t, nil
}

// A Span is one request's time in the gateway, in OTLP's shape.
type Span struct {
	TraceID    string      `json:"traceId"`
	SpanID     string      `json:"spanId"`
	ParentID   string      `json:"parentSpanId,omitempty"`
	Name       string      `json:"name"`
	Kind       int         `json:"kind"`
	Start      int64       `json:"startTimeUnixNano,string"`
	End        int64       `json:"endTimeUnixNano,string"`
	Attributes []Attribute `json:"attributes"`
	Status     struct {
		Code int `json:"code,omitempty"`
	} `json:"status"`

	sampled bool
}

// An Attribute is a named text.
type Attribute struct {
	Key   string `json:"key"`
	Value struct {
		Text string `json:"stringValue"`
	} `json:"value"`
}

func attribute(key, text string) (a Attribute) {
	a.Key, a.Value.Text = key, text
	return a
}

func randomID(size int) string {
	id := make([]byte, size)
	rand.Read(id)
	return hex.EncodeToString(id)
}

func isID(text string, size int) bool {
	return len(text) == 2*size && strings.Trim(text, "0123456789abcdef") == "" && strings.Trim(text, "0") != ""
}

// Start begins a span under a W3C traceparent, and keeps to its sampling
// decision. Without a valid one, the span starts a trace.
func (t *Tracer) Start(traceparent string) *Span {
	s := &Span{SpanID: randomID(8), Kind: kindServer, Start: time.Now().UnixNano()}
	if f := strings.Split(traceparent, "-"); len(f) >= 4 && isID(f[1], 16) && isID(f[2], 8) {
		if flags, err := strconv.ParseUint(f[3], 16, 8); err == nil {
			s.TraceID, s.ParentID, s.sampled = f[1], f[2], flags&1 == 1
			return s
		}
	}
	s.TraceID, s.sampled = randomID(16), true
	return s
}

// Traceparent makes the span the parent of whoever is sent it.
func (s *Span) Traceparent() string {
	if s.sampled {
		return "00-" + s.TraceID + "-" + s.SpanID + "-01"
	}
	return "00-" + s.TraceID + "-" + s.SpanID + "-00"
}

// Set adds an attribute, unless it is empty.
func (s *Span) Set(key, text string) {
	if text != "" {
		s.Attributes = append(s.Attributes, attribute(key, text))
	}
}

// Finish ends a span. errorType is empty if it succeeded.
func (t *Tracer) Finish(s *Span, errorType string) {
	if !s.sampled {
		return
	}
	if s.End = time.Now().UnixNano(); errorType != "" {
		s.Status.Code = statusError
		s.Set("error.type", errorType)
	}
	select {
	case t.ended <- s:
	default:
	}
}

// Run exports spans until ctx ends, and then those that are left.
func (t *Tracer) Run(ctx context.Context) {
	for more, failing := true, false; more; {
		more = wake.Sleep(ctx, exportEvery)
		spans := make([]*Span, len(t.ended))
		for i := range spans {
			spans[i] = <-t.ended
		}
		if len(spans) == 0 {
			continue
		}
		err := t.export(context.WithoutCancel(ctx), spans)
		if err != nil && !failing {
			slog.Warn("spans are being lost, because the collector does not take them", "error", err)
		}
		failing = err != nil
	}
}

func (t *Tracer) export(ctx context.Context, spans []*Span) error {
	resource, _ := json.Marshal([]Attribute{attribute("service.name", t.service), attribute("service.version", version.String())})
	list, _ := json.Marshal(spans) // Every field encodes.
	body := fmt.Appendf(nil, `{"resourceSpans":[{"resource":{"attributes":%s},"scopeSpans":[{"scope":{"name":"patchbay"},"spans":%s}]}]}`, resource, list)
	ctx, cancel := context.WithTimeout(ctx, exportTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, t.endpoint, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header = t.header
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %s", resp.Status)
	}
	return nil
}
