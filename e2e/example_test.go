package e2e

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/otel"
)

// This example of the manual is here so that the module otel need not require Prometheus.
func Example_prometheus() {
	tasks, mux := mcptasks.New(), http.NewServeMux()
	defer tasks.Shutdown(context.Background())

	exporter, err := prometheus.New() // go.opentelemetry.io/otel/exporters/prometheus; metric is from otel/sdk
	if err != nil {
		log.Panic(err)
	}
	if err := otel.Instrument(tasks, metric.NewMeterProvider(metric.WithReader(exporter))); err != nil {
		log.Panic(err)
	}
	mux.Handle("/metrics", promhttp.Handler())

	w := httptest.NewRecorder()
	mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	fmt.Println(strings.Contains(w.Body.String(), "mcptasks_store_duration_seconds_count"))
	// Output: true
}
