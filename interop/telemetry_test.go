package interop

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/transport"
)

func TestOpenTelemetry(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))

	config := hostmap.Config{Observe: func(ctx context.Context, e hostmap.Event) {
		if e.Kind != hostmap.Released {
			trace.SpanFromContext(ctx).AddEvent("hostlimit."+e.Kind.String(),
				trace.WithAttributes(attribute.Float64("waited_seconds", e.Waited.Seconds())))
		}
	}}
	limiter := hostmap.NewLimiter(config)
	client := &http.Client{
		Transport: otelhttp.NewTransport(&transport.Transport{Limiter: limiter}, otelhttp.WithTracerProvider(provider)),
	}

	o := newOrigin(t, limiter, hello)
	o.whileFull = func() { time.Sleep(20 * time.Millisecond) } // makes a wait to measure
	o.crowd(perHost, getWith(client))
	waited := 0
	for _, span := range spans.Ended() {
		events := span.Events()
		if len(events) != 1 || events[0].Name != "hostlimit.admitted" {
			t.Fatalf("events = %v", events)
		}
		if events[0].Attributes[0].Value.AsFloat64() >= o.fullFor.Seconds() {
			waited++
		}
	}
	if n := len(spans.Ended()); n != crowdSize || waited < crowdSize-perHost {
		t.Errorf("%d spans, of which %d waited", n, waited)
	}
}

func TestPrometheus(t *testing.T) {
	registry := prometheus.NewRegistry()

	metrics := promauto.With(registry)
	waits := metrics.NewHistogram(prometheus.HistogramOpts{Name: "hostlimit_wait_seconds"})
	config := hostmap.Config{Observe: func(_ context.Context, e hostmap.Event) {
		if e.Kind == hostmap.Admitted && !e.Task {
			waits.Observe(e.Waited.Seconds())
		}
	}}
	limiter := hostmap.NewLimiter(config)
	metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "hostlimit_in_flight"},
		func() float64 { return float64(limiter.Stats().InFlight) })
	metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "hostlimit_waiting"},
		func() float64 { return float64(limiter.Stats().Waiting) })

	scrape := func(want [3]float64) (waited float64) {
		t.Helper()
		families, err := registry.Gather() // sorted by name
		must(t, err)
		var got [3]float64
		for i, f := range families {
			if len(f.Metric) != 1 || len(f.Metric[0].Label) != 0 {
				t.Errorf("%s has labels", f.GetName())
			}
			got[i] = f.Metric[0].GetGauge().GetValue() + float64(f.Metric[0].GetHistogram().GetSampleCount())
		}
		if got != want {
			t.Errorf("in flight, waits and waiting = %v, want %v", got, want)
		}
		return families[1].Metric[0].GetHistogram().GetSampleSum()
	}
	o := newOrigin(t, limiter, hello)
	o.whileFull = func() { scrape([3]float64{perHost, perHost, crowdSize - perHost}) }
	o.crowd(perHost, getWith(transport.NewClient(limiter)))
	if waited := scrape([3]float64{0, crowdSize, 0}); waited < (crowdSize-perHost)*o.fullFor.Seconds() {
		t.Errorf("waits of %v s in all, though the host was full for %v", waited, o.fullFor)
	}
}
