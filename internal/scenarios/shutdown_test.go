package scenarios

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/faulty"
)

// A deployment is a world with its HTTP server, to be stopped in either order.
type deployment struct {
	*world
	web    *http.Server
	client *http.Client
}

func deploy(t *testing.T, options ...any) deployment {
	d := deployment{world: newWorld(t, options...)}
	mux, sse := http.NewServeMux(), d.tasks.Handler(server.NewSSEServer(d.s))
	mux.Handle("/mcp", authenticate(d.tasks.Handler(server.NewStreamableHTTPServer(d.s))))
	mux.Handle("/", sse)
	d.web = &http.Server{Handler: mux}
	d.client = serveOn(t, d.web)
	return d
}

// inEitherOrder gives a test the way to stop a deployment within 10 s, which says how long that took.
func inEitherOrder(t *testing.T, test func(t *testing.T, stop func(deployment) time.Duration)) {
	for _, first := range []string{"tasks", "HTTP"} {
		bubble(t, first+" first", func(t *testing.T) {
			test(t, func(d deployment) time.Duration {
				ctx, began := endingAfter(t, 10*time.Second), time.Now()
				steps := []func(context.Context) error{d.tasks.Shutdown, d.web.Shutdown}
				if first == "HTTP" {
					slices.Reverse(steps)
				}
				for _, step := range steps {
					_ = step(ctx) // a test may mean it to run out of time
				}
				return time.Since(began)
			})
		})
	}
}

func TestShutdownGivesNoIDThatLeadsNowhere(t *testing.T) {
	t.Run("what can finish does", func(t *testing.T) {
		inEitherOrder(t, func(t *testing.T, stop func(deployment) time.Duration) {
			d := deploy(t)
			d.tool("durable", d.sleep, mcptasks.Resumable())
			d.tool("later", d.sleep, mcptasks.After(2*time.Second))
			p, old := newPeer(t, legacy).over(d.client), newPeer(t, legacy).overSSE(d.client)
			capable, ctx := newPeer(t, modern).over(d.client), t.Context()
			replies := map[string]<-chan message{"about to be advised": p.begin(ctx, "tools/call", plainCall("sleep", obj{"seconds": 28}))}
			pass(time.Second)
			id := p.start("sleep", obj{"seconds": 27})
			replies["wait_for_task"] = p.begin(ctx, "tools/call", plainCall("wait_for_task", obj{"taskId": id}))
			replies["tasks/result"] = p.begin(ctx, "tasks/result", obj{"taskId": id})
			capable.listen(ctx, capable.start("sleep", obj{"seconds": 27}))
			pass(22 * time.Second)
			for _, tool := range []string{"sleep", "durable"} {
				replies[tool] = p.begin(ctx, "tools/call", plainCall(tool, obj{"seconds": 3}))
			}
			replies["old SSE"] = old.begin(ctx, "tools/call", plainCall("sleep", obj{"seconds": 3}))
			replies["After"] = capable.begin(ctx, "tools/call", plainCall("later", obj{"seconds": 3}))
			pass(time.Second)

			assert.Less(t, stop(d), 6*time.Second)
			for name, reply := range replies {
				assert.Equal(t, "slept", p.wait(reply).text(), name)
			}
			pushed := heard(capable, "notifications/tasks")
			assert.Equal(t, "completed", pushed[len(pushed)-1].str("params", "status"))
		})
	})
	t.Run("and the rest is told the truth", func(t *testing.T) {
		inEitherOrder(t, func(t *testing.T, stop func(deployment) time.Duration) {
			d := deploy(t)
			d.simple("open", mcptasks.LeaveOpen)
			p := newPeer(t, legacy).over(d.client)
			replies := []<-chan message{
				p.begin(t.Context(), "tools/call", plainCall("sleep", obj{"seconds": 100})), p.begin(t.Context(), "tools/call", plainCall("open", nil)),
			}
			pass(20 * time.Second)
			stop(d)
			for _, reply := range replies {
				refusal := p.wait(reply)
				assert.NotZero(t, refusal.code(), refusal.raw)
				assert.NotRegexp(t, `[0-9a-f-]{36}`, refusal.raw)
			}
		})
	})
}

func TestEitherOrderOfShutdownHandsOverAtOnce(t *testing.T) {
	inEitherOrder(t, func(t *testing.T, stop func(deployment) time.Duration) {
		store := mcptasks.WithStore(mcptasks.NewMemoryStore(1 << 20))
		d, next := deploy(t, store, ownerByToken), newWorld(t, store, ownerByToken)
		for _, w := range []*world{d.world, next} {
			w.tool("durable", w.sleep, mcptasks.Resumable())
			w.tool("later", w.sleep, mcptasks.Resumable(), mcptasks.OnDetach())
		}
		p, capable := newPeer(t, legacy).host(codex).as("ann").over(d.client), newPeer(t, modern).as("ann").over(d.client)
		again, long, ctx := newPeer(t, legacy).as("ann").over(next.http()), obj{"seconds": 100}, t.Context()
		id := capable.start("durable", long)
		advice := []<-chan message{
			p.begin(ctx, "tools/call", plainCall("wait_for_task", obj{"taskId": id})),
			p.begin(ctx, "tools/call", plainCall("durable", long)), p.begin(ctx, "tools/call", plainCall("later", long)),
		}
		result := p.begin(ctx, "tasks/result", obj{"taskId": id})
		capable.listen(ctx, id)
		newPeer(t, legacy).overSSE(d.client)
		pass(6 * time.Second) // net/http waits that long for a connection that was dialled and not needed
		ordinary := p.begin(ctx, "tools/call", plainCall("sleep", obj{"seconds": 2}))
		pass(time.Second)

		assert.Less(t, stop(d), 3*time.Second)
		assert.Equal(t, "slept", p.wait(ordinary).text())
		assert.Contains(t, p.wait(result).str("error", "message"), "shutting down")
		for _, reply := range advice {
			assert.Equal(t, "slept", again.outcome(advised(t, p.wait(reply))["taskId"].(string)).text())
		}
	})
}

func TestACallThatAShutdownOvertakesKeepsItsLease(t *testing.T) {
	bubble(t, "while its owner is being looked up", func(t *testing.T) {
		c := newCluster(t)
		lookUp := mcptasks.WithOwner(func(context.Context) (string, error) {
			time.Sleep(100 * time.Millisecond)
			return "ann", nil
		})
		old, next := c.add(lookUp), c.add(lookUp)
		old.p.start("sleep", obj{"seconds": 25})
		reply := old.p.begin(t.Context(), "tools/call", plainCall("sleep", obj{"seconds": 20}))
		pass(50 * time.Millisecond)
		require.NoError(t, old.shutdown(time.Minute))
		if id := idIn(old.p.wait(reply)); id != "" { // to refuse it would be right too
			assert.Equal(t, mcp.TaskStatusCompleted, next.task(id).Status, next.task(id).Message)
		}
	})
}

func TestAClientKeepsItsTaskThroughARollingDeploy(t *testing.T) {
	bubble(t, "though the new replica is older than the task", func(t *testing.T) {
		r, web := newRestartable(t, stateful)
		old, oldProcess := r.current, r.process.Load()
		r.start()
		newProcess := r.process.Swap(oldProcess)
		pass(10 * time.Second)
		c := openClient(t, dialHTTP(t, web, asAnn), client.WithProtocolVersion(legacy), client.WithElicitationHandler(&patientUser{}))
		outcome := callInBackground(t, c)
		pass(10 * time.Second)
		r.process.Store(newProcess)
		require.NoError(t, old.shutdown(time.Second))
		oldProcess.kill()
		assert.Equal(t, "job-1 for 7", fmt.Sprint(<-outcome))
	})
}

func TestADeployWithTimeToSpareRepeatsNoStep(t *testing.T) {
	bubble(t, "that outlives its context, as docs/jobs.md advises for a submit", func(t *testing.T) {
		f := newFleet(t)
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			_, err := mcptasks.Step(ctx, "submit", func(ctx context.Context) (bool, error) {
				f.effects.add("submit")
				return true, linger(context.WithoutCancel(ctx), time.Second)
			})
			return unless(err, "done")
		}
		r := f.add()
		id := r.p.start("work", nil)
		r = f.redeploy(r)
		require.Equal(t, "done", r.p.outcome(id).text())
		assert.Equal(t, []string{"submit"}, f.effects.all())
	})
}

func TestACallThatOneShutdownCannotStoreIsStoredByTheOther(t *testing.T) {
	bubble(t, "the HTTP server's meets a failing store", func(t *testing.T) {
		store := faulty.Wrap(mcptasks.NewMemoryStore(1 << 30))
		d := deploy(t, mcptasks.WithStore(store))
		d.tool("durable", d.sleep, mcptasks.Resumable(), mcptasks.After(20*time.Second))
		p := newPeer(t, modern).as("ann").over(d.client)
		reply := p.begin(t.Context(), "tools/call", plainCall("durable", obj{"seconds": 100}))
		pass(time.Second)
		store.Inflict(faulty.Fails, "Create")
		go func() { _ = d.web.Shutdown(t.Context()) }()
		pass(5 * time.Second)
		store.Heal()
		require.NoError(t, d.shutdown(5*time.Second))
		assert.NotEmpty(t, idIn(p.wait(reply)))
		assert.Len(t, d.stored(), 1)
	})
}
