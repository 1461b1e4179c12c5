package telemetry

import (
	"context"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

const (
	traceID  = "0af7651916cd43dd8448eb211c80319c"
	parentID = "b7ad6b7169203331"
)

// collect runs work with a tracer, stops the tracer, and returns what a collector received.
func collect(t *testing.T, work func(*Tracer)) []*tracepb.ResourceSpans {
	t.Helper()
	bodies := make(chan []byte, 100)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- body
	}))
	defer collector.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	tracer, err := NewTracer()
	if err != nil {
		t.Fatal(err)
	}
	work(tracer)
	stopped, stop := context.WithCancel(t.Context())
	stop()
	tracer.Run(stopped)

	var received []*tracepb.ResourceSpans
	for len(bodies) > 0 {
		var batch tracepb.TracesData // It has the same fields as an export request.
		if err := proto.Unmarshal(<-bodies, &batch); err != nil {
			t.Fatal(err)
		}
		received = append(received, batch.ResourceSpans...)
	}
	return received
}

func valueOf(attributes []*commonpb.KeyValue, key string) string {
	for _, a := range attributes {
		if a.Key == key {
			return a.Value.GetStringValue()
		}
	}
	return ""
}

func TestASpanReachesTheCollectorUnderItsParent(t *testing.T) {
	t.Setenv("OTEL_SERVICE_NAME", "gateway")
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "deployment.environment.name=staging")
	var passedOn string
	received := collect(t, func(tracer *Tracer) {
		span := tracer.Start("00-" + traceID + "-" + parentID + "-01")
		passedOn = span.Traceparent()
		span.Name = "tools/call do"
		span.Set("mcp.method.name", "tools/call")
		tracer.Finish(span, "tool_error")
	})
	if len(received) != 1 {
		t.Fatalf("the collector received %v", received)
	}
	service, span := received[0].Resource.Attributes, received[0].ScopeSpans[0].Spans[0]
	for _, c := range []struct{ got, want string }{
		{valueOf(service, "service.name"), "gateway"},
		{valueOf(service, "deployment.environment.name"), "staging"},
		{span.Name, "tools/call do"},
		{span.Kind.String(), "SPAN_KIND_SERVER"},
		{span.Status.Code.String(), "STATUS_CODE_ERROR"},
		{valueOf(span.Attributes, "mcp.method.name"), "tools/call"},
		{valueOf(span.Attributes, "error.type"), "tool_error"},
		{hex.EncodeToString(span.ParentSpanId), parentID},
		{passedOn, "00-" + traceID + "-" + hex.EncodeToString(span.SpanId) + "-01"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func TestSampling(t *testing.T) {
	for name, c := range map[string]struct {
		sampler, traceparent string
		sampled              bool
	}{
		"no parent":                    {sampled: true},
		"a malformed parent":           {traceparent: "00-nonsense", sampled: true},
		"a parent that is not sampled": {traceparent: "00-" + traceID + "-" + parentID + "-00"},
		"the operator's sampler":       {sampler: "always_off"},
	} {
		t.Run(name, func(t *testing.T) {
			if c.sampler != "" {
				t.Setenv("OTEL_TRACES_SAMPLER", c.sampler)
			}
			var passedOn string
			received := collect(t, func(tracer *Tracer) {
				span := tracer.Start(c.traceparent)
				passedOn = span.Traceparent()
				tracer.Finish(span, "")
			})
			if (len(received) > 0) != c.sampled || strings.HasSuffix(passedOn, "1") != c.sampled || passedOn == "" {
				t.Errorf("%d spans were exported, and the server was sent %q", len(received), passedOn)
			}
		})
	}
}

func TestThereIsNoTracerWithoutAUsableCollector(t *testing.T) {
	for _, c := range []struct {
		variable, value string
		want            error
	}{
		{"OTEL_EXPORTER_OTLP_ENDPOINT", "", nil},
		{"OTEL_SDK_DISABLED", "TRUE", nil},
		{"OTEL_TRACES_EXPORTER", "none", nil},
		{"OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", errNotHTTP},
		{"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "collector:4317", errNotHTTP},
	} {
		t.Run(c.variable, func(t *testing.T) {
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:4318")
			t.Setenv(c.variable, c.value)
			if tracer, err := NewTracer(); tracer != nil || !errors.Is(err, c.want) {
				t.Errorf("got %v and %v, want no tracer and %v", tracer, err, c.want)
			}
		})
	}
}
