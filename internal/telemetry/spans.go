package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/patchbay/patchbay/internal/base/version"
)

const (
	// These two apply unless the OTEL_BSP variables say otherwise. A span that
	// does not fit in the queue is dropped, so a slow collector never slows a call.
	defaultQueueSize  = 8192
	defaultBatchDelay = time.Second

	// shutdownTimeout is how long a daemon that stops waits for the collector.
	shutdownTimeout = 2 * time.Second

	traceparentKey = "traceparent"
)

var errNotHTTP = errors.New("spans are sent only over HTTP; set OTEL_EXPORTER_OTLP_ENDPOINT to an address such as http://collector:4318")

// A Tracer makes spans, and exports them through OpenTelemetry's SDK.
type Tracer struct {
	provider *sdktrace.TracerProvider
	tracer   trace.Tracer
}

// NewTracer returns the tracer that the standard OTEL variables describe. It
// returns nil if they name no collector, so that calls do no work for tracing.
// Run must follow, because it stops the tracer's goroutine.
func NewTracer() (*Tracer, error) {
	endpoint := exporterSetting("ENDPOINT")
	if endpoint == "" || os.Getenv("OTEL_TRACES_EXPORTER") == "none" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return nil, nil
	}
	address, err := url.Parse(endpoint)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || exporterSetting("PROTOCOL") == "grpc" {
		return nil, errNotHTTP
	}

	service, err := resource.New(context.Background(),
		resource.WithAttributes(attribute.String("service.name", "patchbay"), attribute.String("service.version", version.String())),
		resource.WithTelemetrySDK(),
		resource.WithFromEnv(),
	)
	if err != nil {
		slog.Warn("a part of OTEL_RESOURCE_ATTRIBUTES was ignored", "error", err)
	}
	exporter, err := otlptracehttp.New(context.Background())
	if err != nil {
		return nil, fmt.Errorf("spans cannot be sent: %w", err)
	}
	provider := sdktrace.NewTracerProvider(
		sdktrace.WithResource(service),
		sdktrace.WithBatcher(&loggingExporter{SpanExporter: exporter}, batchOptions()...),
	)
	return &Tracer{provider: provider, tracer: provider.Tracer("patchbay")}, nil
}

// exporterSetting reads a setting of the exporter, in the order in which the SDK does.
func exporterSetting(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}

// batchOptions gives Patchbay's defaults. An option overrides the environment,
// so each is left out if its variable is set.
func batchOptions() (options []sdktrace.BatchSpanProcessorOption) {
	if os.Getenv("OTEL_BSP_MAX_QUEUE_SIZE") == "" {
		options = append(options, sdktrace.WithMaxQueueSize(defaultQueueSize))
	}
	if os.Getenv("OTEL_BSP_SCHEDULE_DELAY") == "" {
		options = append(options, sdktrace.WithBatchTimeout(defaultBatchDelay))
	}
	return options
}

// Run waits until ctx ends, exports the spans that are left, and stops the tracer.
func (t *Tracer) Run(ctx context.Context) {
	<-ctx.Done()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	if err := t.provider.Shutdown(ctx); err != nil {
		slog.Warn("the last spans were not sent to the collector", "error", err)
	}
}

// A loggingExporter logs the first of each run of failures. Left to itself, the
// SDK prints every failure, outside the daemon's log.
type loggingExporter struct {
	sdktrace.SpanExporter
	failing atomic.Bool
}

func (e *loggingExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	err := e.SpanExporter.ExportSpans(ctx, spans)
	wasFailing := e.failing.Swap(err != nil)
	if err != nil && !wasFailing {
		slog.Warn("spans are being lost, because the collector does not take them", "error", err)
	}
	return nil
}

// A Span is one request's time in the gateway.
type Span struct {
	// Name is read by Finish, since a call's target is not known at its start.
	Name string

	span trace.Span
}

// Start begins a span under a W3C traceparent. Without a valid one, the span
// starts a new trace.
func (t *Tracer) Start(traceparent string) *Span {
	ctx := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{traceparentKey: traceparent})
	_, span := t.tracer.Start(ctx, "", trace.WithSpanKind(trace.SpanKindServer))
	return &Span{span: span}
}

// Traceparent returns the value that makes this span the parent of a server's.
func (s *Span) Traceparent() string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpan(context.Background(), s.span), carrier)
	return carrier[traceparentKey]
}

// Set adds an attribute, unless it is empty.
func (s *Span) Set(key, text string) {
	if text != "" {
		s.span.SetAttributes(attribute.String(key, text))
	}
}

// Finish ends a span. errorType is empty if the request succeeded.
func (t *Tracer) Finish(s *Span, errorType string) {
	s.span.SetName(s.Name)
	if errorType != "" {
		s.Set("error.type", errorType)
		s.span.SetStatus(codes.Error, "")
	}
	s.span.End()
}
