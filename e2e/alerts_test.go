package e2e

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	registry "github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/e2e/internal/harness"
	"github.com/mcptasks/mcptasks/internal/faulty"
	"github.com/mcptasks/mcptasks/otel"
)

// manualsAlerts returns the expressions that the manual suggests.
func manualsAlerts(t *testing.T) map[string]string {
	block := regexp.MustCompile("(?s)```promql\r?\n(.*?)```").FindStringSubmatch(readAll(t, "docs/operations.md")["docs/operations.md"])
	require.NotNil(t, block)
	lines := strings.Split(strings.TrimSpace(block[1]), "\n")
	require.Len(t, lines, 3)
	return map[string]string{"stranded": lines[0], "failures": lines[1], "store": lines[2]}
}

// TestTheManualsAlertsFire has each trouble begin between two scrapes, as the first of its kind.
func TestTheManualsAlertsFire(t *testing.T) {
	t.Parallel()
	metrics := registry.NewRegistry()
	exporter, err := prometheus.New(prometheus.WithRegisterer(metrics))
	require.NoError(t, err)
	provider, store := metric.NewMeterProvider(metric.WithReader(exporter)), faulty.Wrap(mcptasks.NewMemoryStore(1<<30))
	serve := func(tool string, opts ...mcptasks.Option) *harness.Client {
		tasks := mcptasks.New(append(opts, mcptasks.WithStore(store), mcptasks.WithLogger(slog.New(slog.DiscardHandler)))...)
		require.NoError(t, otel.Instrument(tasks, provider))
		s := server.NewMCPServer("alerts", "1", mcptasks.WithTasks(tasks))
		s.AddTools(tasks.Tool(mcp.NewTool(tool), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return nil, errors.New("the service is down")
		}, mcptasks.Resumable()))
		web := httptest.NewServer(tasks.Handler(server.NewStreamableHTTPServer(s)))
		t.Cleanup(func() { web.Close(); tasks.Shutdown(context.Background()) })
		return harness.NewClient(web.URL)
	}
	worker, front := serve("export"), serve("retired", mcptasks.WithWorkers(0), mcptasks.WithNamespace("front"), mcptasks.WithLease(time.Second))

	// Prometheus is given the metrics as they were when the test last published them.
	var published atomic.Value
	publishWith := func(pattern string) {
		require.Eventually(t, func() bool {
			w := httptest.NewRecorder()
			promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
			if !regexp.MustCompile(pattern).Match(w.Body.Bytes()) {
				return false
			}
			published.Store(w.Body.Bytes())
			return true
		}, time.Minute, 200*time.Millisecond, pattern)
	}
	publishWith("mcptasks_")
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(published.Load().([]byte)) }))
	t.Cleanup(target.Close)
	alerts := manualsAlerts(t)
	alerts["scraped"] = "sum_over_time(up[1m]) >= 2"
	p := harness.NewPrometheus(t, target.Listener.Addr().String(), alerts)
	assert.Equal(t, []string{"scraped"}, p.Await("scraped"), "all is well")

	store.Inflict(faulty.Fails, "Create")
	_, err = worker.Call(t.Context(), "export", nil)
	require.Error(t, err)
	store.Heal()
	publishWith(`mcptasks_store_errors_total{.*} 1\n`)
	assert.Equal(t, []string{"scraped", "store"}, p.Await("store"))

	require.NoError(t, harness.Each(t.Context(), 10, 300, func(ctx context.Context, _, _ int) error {
		_, err := worker.Call(ctx, "export", nil)
		return err
	}))
	publishWith(`mcptasks_task_ended_total{error_type="failed",gen_ai_tool_name="export",.*} 300\n`)
	assert.Equal(t, []string{"scraped", "store", "failures"}, p.Await("failures"))

	_, err = front.Call(t.Context(), "retired", nil)
	require.NoError(t, err)
	publishWith(`mcptasks_task_stage="stranded"`)
	p.Await("stranded")
}
