package otel_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/faulty"
	"github.com/mcptasks/mcptasks/otel"
)

// A replica is an instrumented server with two tools, and a client of it.
type replica struct {
	t      *testing.T
	tasks  *mcptasks.Manager
	server *server.MCPServer
	client *mcptasks.Client
	reader *metric.ManualReader
}

// work fails its first try, takes 3 s over the second, and ends as it is told.
func work(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	_, err := mcptasks.Retry(ctx, "try", mcptasks.Backoff{First: time.Millisecond}, func(ctx context.Context) (int, error) {
		if mcptasks.TryNumber(ctx) == 1 {
			return 0, errors.New("not yet")
		}
		time.Sleep(3 * time.Second)
		return 0, nil
	})
	switch req.GetString("end", "") {
	case "tool_error":
		return mcp.NewToolResultError("no"), nil
	case "failed":
		return nil, errors.New("no")
	case "never":
		err = mcptasks.Sleep(ctx, "long", time.Hour)
	}
	return mcp.NewToolResultText("yes"), err
}

func quick(_ context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	return &mcp.CallToolResult{IsError: req.GetBool("isError", false), StructuredContent: map[string]bool{"isError": true}}, nil
}

func newReplica(t *testing.T, opts ...mcptasks.Option) *replica {
	reader := metric.NewManualReader()
	return newReplicaOn(t, reader, metric.NewMeterProvider(metric.WithReader(reader)), opts...)
}

func newReplicaOn(t *testing.T, reader *metric.ManualReader, provider *metric.MeterProvider, opts ...mcptasks.Option) *replica {
	r := &replica{t: t, reader: reader}
	r.tasks = mcptasks.New(append(opts, mcptasks.WithLogger(slog.New(slog.DiscardHandler)),
		mcptasks.WithOwner(func(context.Context) (string, error) { return "the-owner", nil }))...)
	require.NoError(t, otel.Instrument(r.tasks, provider))
	s := server.NewMCPServer("test", "1", mcptasks.WithTasks(r.tasks))
	s.AddTools(r.tasks.Tool(mcp.NewTool("work"), work, mcptasks.Resumable()), r.tasks.Tool(mcp.NewTool("quick"), quick, mcptasks.After(time.Minute)))
	r.server = s
	r.tasks.Start()
	r.client = mcptasks.NewClient(r.tasks.InProcess(s))
	require.NoError(t, r.client.Start(t.Context()))
	_, err := r.client.Initialize(t.Context(), mcp.InitializeRequest{})
	require.NoError(t, err)
	t.Cleanup(func() {
		_ = r.client.Close()
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		r.tasks.Shutdown(ctx)
	})
	return r
}

func (r *replica) submit(end string) string {
	task, err := r.client.Submit(r.t.Context(), mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "work", Arguments: map[string]string{"end": end}}})
	require.NoError(r.t, err)
	return task.ID
}

// collect returns each series by "name attributes". A histogram gives its count, and
// its sum under "name.sum".
func (r *replica) collect() map[string]float64 {
	var data metricdata.ResourceMetrics
	require.NoError(r.t, r.reader.Collect(r.t.Context(), &data))
	all := map[string]float64{}
	put := func(name string, attrs attribute.Set, value float64) {
		all[name+" "+attrs.Encoded(attribute.DefaultEncoder())] = value
	}
	for _, m := range data.ScopeMetrics[0].Metrics {
		var points []metricdata.DataPoint[int64]
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			points = data.DataPoints
		case metricdata.Gauge[int64]:
			points = data.DataPoints
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				put(m.Name, p.Attributes, float64(p.Count))
				put(m.Name+".sum", p.Attributes, p.Sum)
			}
		}
		for _, p := range points {
			put(m.Name, p.Attributes, float64(p.Value))
		}
	}
	return all
}

func TestTasksAreCountedByToolAndOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplica(t)
		for _, end := range []string{"succeeded", "succeeded", "tool_error", "failed"} {
			r.submit(end)
		}
		id := r.submit("never")
		time.Sleep(10 * time.Second)
		assert.Subset(t, r.collect(), map[string]float64{"mcptasks.tasks gen_ai.tool.name=work,mcptasks.task.stage=asleep": 1})

		require.NoError(t, r.client.Cancel(t.Context(), id))
		_, err := r.client.Get(t.Context(), "missing")
		require.Error(t, err)
		synctest.Wait()
		got := r.collect()
		assert.Subset(t, got, map[string]float64{
			"mcptasks.task.started gen_ai.tool.name=work":                                                                       5,
			"mcptasks.step.retries gen_ai.tool.name=work":                                                                       5,
			"mcptasks.task.ended gen_ai.tool.name=work,mcptasks.task.stage=succeeded":                                           2,
			"mcptasks.task.ended error.type=tool_error,gen_ai.tool.name=work,mcptasks.task.stage=tool_error":                    1,
			"mcptasks.task.ended error.type=failed,gen_ai.tool.name=work,mcptasks.task.stage=failed":                            1,
			"mcptasks.task.ended error.type=cancelled,gen_ai.tool.name=work,mcptasks.task.stage=cancelled":                      1,
			"mcptasks.tasks gen_ai.tool.name=work,mcptasks.task.stage=succeeded":                                                2,
			"mcptasks.tasks gen_ai.tool.name=work,mcptasks.task.stage=asleep":                                                   0,
			"mcp.server.operation.duration gen_ai.operation.name=execute_tool,gen_ai.tool.name=work,mcp.method.name=tools/call": 5,
			"mcp.server.operation.duration mcp.method.name=tasks/cancel":                                                        1,
		})
		assert.InDelta(t, 6, got["mcptasks.task.duration.sum gen_ai.tool.name=work,mcptasks.task.stage=succeeded"], 0.1)
		for name := range got {
			assert.NotRegexp(t, `the-owner|missing|[0-9a-f]{8}-`, name)
		}
	})
}

func TestTheQueueAndTakeoversAreMeasured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := mcptasks.NewMemoryStore(1 << 20)
		front := newReplica(t, mcptasks.WithStore(store), mcptasks.WithWorkers(0))
		front.submit("never")
		require.NoError(t, front.tasks.Shutdown(t.Context()))
		time.Sleep(7 * time.Second)
		link := faulty.Wrap(store)
		first := newReplica(t, mcptasks.WithStore(link))
		time.Sleep(5 * time.Second)
		assert.InDelta(t, 7, first.collect()["mcptasks.task.queue.duration.sum gen_ai.tool.name=work"], 1)

		link.Cut(true)
		second := newReplica(t, mcptasks.WithStore(store))
		time.Sleep(time.Minute)
		got := second.collect()
		assert.Subset(t, got, map[string]float64{"mcptasks.task.takeovers gen_ai.tool.name=work": 1})
		assert.Zero(t, got["mcptasks.step.retries gen_ai.tool.name=work"], "a retry that is replayed is not another")
	})
}

func TestMetricsOutliveTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := faulty.Wrap(mcptasks.NewMemoryStore(1 << 20))
		r := newReplica(t, mcptasks.WithStore(store))
		r.submit("succeeded")
		time.Sleep(5 * time.Second)
		assert.Subset(t, r.collect(), map[string]float64{"mcptasks.store.errors mcptasks.store.operation=count tasks": 0})

		store.Inflict(faulty.Fails, "Counts")
		got := r.collect()
		assert.Subset(t, got, map[string]float64{
			"mcptasks.store.errors mcptasks.store.operation=count tasks":                     1,
			"mcptasks.store.duration error.type=_OTHER,mcptasks.store.operation=count tasks": 1,
		})
		assert.NotContains(t, got, "mcptasks.tasks gen_ai.tool.name=work,mcptasks.task.stage=succeeded", "a count that is unknown is left out")

		store.Inflict(faulty.Stalls, "Counts")
		began := time.Now()
		assert.Subset(t, r.collect(), map[string]float64{"mcptasks.task.started gen_ai.tool.name=work": 1})
		assert.Equal(t, 3*time.Second, time.Since(began))
	})
}

func TestAToolErrorInAPlainReplyIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplica(t)
		for _, isError := range []bool{true, false, false} {
			_, err := r.client.CallTool(t.Context(), mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "quick", Arguments: map[string]bool{"isError": isError}}})
			require.NoError(t, err)
		}
		assert.Subset(t, r.collect(), map[string]float64{
			"mcp.server.operation.duration error.type=tool_error,gen_ai.operation.name=execute_tool,gen_ai.tool.name=quick,mcp.method.name=tools/call": 1,
			"mcp.server.operation.duration gen_ai.operation.name=execute_tool,gen_ai.tool.name=quick,mcp.method.name=tools/call":                       2,
		})
	})
}

func TestManagersThatShareAProviderAreToldApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader := metric.NewManualReader()
		provider := metric.NewMeterProvider(metric.WithReader(reader))
		var r *replica
		for i, namespace := range []string{"", "billing", ""} {
			r = newReplicaOn(t, reader, provider, mcptasks.WithNamespace(namespace))
			for range i + 1 {
				r.submit("never")
			}
		}
		time.Sleep(10 * time.Second)
		assert.Subset(t, r.collect(), map[string]float64{
			"mcptasks.tasks gen_ai.tool.name=work,mcptasks.task.stage=asleep":                            1,
			"mcptasks.tasks gen_ai.tool.name=work,mcptasks.namespace=billing,mcptasks.task.stage=asleep": 2,
			"mcptasks.tasks gen_ai.tool.name=work,mcptasks.manager=2,mcptasks.task.stage=asleep":         3,
			"mcptasks.task.started gen_ai.tool.name=work,mcptasks.namespace=billing":                     2,
		})
	})
}

func TestEveryCounterStartsAtZero(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplica(t)
		r.server.AddTool(mcp.NewTool("plain"), quick)
		r.server.AddTool(mcp.NewTool("declared", mcp.WithTaskSupport(mcp.TaskSupportOptional)), quick)
		before := r.collect()
		for _, end := range []string{"succeeded", "tool_error", "failed"} {
			r.submit(end)
		}
		id := r.submit("never")
		time.Sleep(10 * time.Second)
		require.NoError(t, r.tasks.Delete(t.Context(), id))
		for name := range r.collect() {
			counter := regexp.MustCompile(`^mcptasks.(task.started|task.ended|step.retries) `).MatchString(name)
			if operation, ok := strings.CutPrefix(name, "mcptasks.store.duration "); ok {
				name, counter = "mcptasks.store.errors "+operation, true
			}
			if counter {
				assert.Subset(t, before, map[string]float64{name: 0})
			}
		}
		assert.Contains(t, before, "mcptasks.task.takeovers gen_ai.tool.name=declared")
		assert.NotContains(t, before, "mcptasks.task.takeovers gen_ai.tool.name=plain")
	})
}

func TestOnlyTheServersFaultsAreErrors(t *testing.T) {
	for name, options := range map[string][]mcptasks.HandlerOption{"normal": nil, "direct": {mcptasks.WithDirectPolls()}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := faulty.Wrap(mcptasks.NewMemoryStore(1 << 20))
				r := newReplica(t, mcptasks.WithStore(store))
				handler := r.tasks.Handler(server.NewStreamableHTTPServer(r.server), options...)
				pollUnknownTask(handler)
				store.Inflict(faulty.Fails, "Get")
				pollUnknownTask(handler)
				got := r.collect()
				maps.DeleteFunc(got, func(name string, _ float64) bool { return !strings.HasPrefix(name, "mcp.server.operation.duration ") })
				assert.Equal(t, map[string]float64{
					"mcp.server.operation.duration mcp.method.name=tasks/get,rpc.response.status_code=-32602":                   1,
					"mcp.server.operation.duration error.type=-32603,mcp.method.name=tasks/get,rpc.response.status_code=-32603": 1,
				}, got)
			})
		})
	}
}

func pollUnknownTask(handler http.Handler) {
	const id = "241eb853-f217-40be-9f1f-cdaade14f8f0"
	r := httptest.NewRequest(http.MethodPost, "http://localhost/mcp", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tasks/get","params":{"taskId":"`+id+`","_meta":{
		"io.modelcontextprotocol/protocolVersion":"2026-07-28",
		"io.modelcontextprotocol/clientCapabilities":{"extensions":{"io.modelcontextprotocol/tasks":{}}}}}}`))
	r.Header = http.Header{"Content-Type": {"application/json"}, "Mcp-Protocol-Version": {"2026-07-28"}, "Mcp-Method": {"tasks/get"}, "Mcp-Name": {id}}
	handler.ServeHTTP(httptest.NewRecorder(), r)
}

func TestNilIsRefused(t *testing.T) {
	assert.ErrorContains(t, otel.Instrument(nil, metric.NewMeterProvider()), "needs a manager")
}
