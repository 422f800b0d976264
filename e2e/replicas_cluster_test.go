package e2e

import (
	"context"
	"io"
	"log"
	"log/slog"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/e2e/internal/harness"
)

const clusterPatience = 2 * time.Minute

// A cluster is a set of fixture processes on one database.
type cluster struct {
	testing.TB
	ctx      context.Context
	database string
	pool     *pgxpool.Pool
	store    mcptasks.Store
	flags    []string
	effects  string
}

// A replica is a fixture process, with a client of it as the owner ann.
type replica struct {
	*harness.Process
	*harness.Client
}

func newCluster(t testing.TB, database string, flags ...string) *cluster {
	t.Helper()
	harness.FixturePath(t) // building it does not count against the test's time
	ctx, cancel := context.WithTimeout(t.Context(), clusterPatience)
	t.Cleanup(cancel)
	c := &cluster{TB: t, ctx: ctx, database: database, effects: filepath.Join(t.TempDir(), "effects")}
	c.pool, c.store = connectPostgres(t, database), openPostgres(t, database)
	c.flags = append([]string{"-store", database, "-stateless", "-effects", c.effects}, flags...)
	return c
}

func (c *cluster) start(flags ...string) replica {
	c.Helper()
	p := harness.Fixture(c, slices.Concat(c.flags, flags)...)
	return replica{p, harness.NewClient(p.URL, harness.WithBearer("ann.x"))}
}

// balance returns the endpoint of a round-robin proxy over the replicas.
func (c *cluster) balance(replicas ...replica) string {
	var requests atomic.Uint64
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: replicas[requests.Add(1)%uint64(len(replicas))].Addr})
		},
		ErrorLog: log.New(io.Discard, "", 0), // the client sees the 502
	})
	c.Cleanup(func() {
		proxy.CloseClientConnections()
		proxy.Close()
	})
	return proxy.URL + "/mcp"
}

// join adds a manager in this process, for what only Go code can do. It serves
// no client, and has the tools that tools returns.
func (c *cluster) join(tools func(*mcptasks.Manager) []server.ServerTool, opts ...mcptasks.Option) *mcptasks.Manager {
	c.Helper()
	tasks := mcptasks.New(append(opts, mcptasks.WithStore(c.store), mcptasks.WithLogger(slog.New(slog.DiscardHandler)))...)
	s := server.NewMCPServer("joined", "1", mcptasks.WithTasks(tasks))
	if tools != nil {
		s.AddTools(tools(tasks)...)
	}
	tasks.Start()
	c.Cleanup(func() { assert.NoError(c, tasks.Shutdown(context.Background())) })
	return tasks
}

func (c *cluster) call(r replica, tool string, args harness.Args) string {
	c.Helper()
	task, err := r.Call(c.ctx, tool, args)
	require.NoError(c, err)
	return task.ID
}

// await polls until a task has a status.
func (c *cluster) await(r replica, id, status string) (task harness.Task) {
	c.Helper()
	c.until("the task is "+status, func() bool {
		var err error
		task, err = r.Get(c.ctx, id)
		require.NoError(c, err)
		require.True(c, task.Status == status || !task.Ended(), "want %s, got %+v", status, task)
		return task.Status == status
	})
	return task
}

func (c *cluster) until(what string, done func() bool) {
	c.Helper()
	for !done() {
		require.NoError(c, c.ctx.Err(), "waiting until %s", what)
		time.Sleep(10 * time.Millisecond)
	}
}

// subscribe returns a task's pushed states, after the first has arrived.
func (c *cluster) subscribe(r replica, id string) (first harness.Task, end func() harness.Task) {
	c.Helper()
	states := make(chan harness.Task, 100)
	go func() {
		defer close(states)
		for task, err := range r.Listen(c.ctx, id) {
			if err != nil {
				return
			}
			if states <- task; task.Ended() {
				return
			}
		}
	}()
	first = <-states
	require.Equal(c, id, first.ID, "a subscriber must first get the current state")
	return first, func() (last harness.Task) {
		for last = range states {
			if last.Ended() {
				break
			}
		}
		return last
	}
}

func (c *cluster) record(id string) driver.Record {
	c.Helper()
	rec, err := c.store.Get(c.ctx, "", id)
	require.NoError(c, err)
	return rec
}

// awaitResumed waits until a worker holds the task at a later epoch.
func (c *cluster) awaitResumed(id string, epoch int64) {
	c.Helper()
	c.until("the task is resumed", func() bool {
		rec := c.record(id)
		return rec.Phase == driver.PhaseHeld && rec.Epoch > epoch
	})
}

func (c *cluster) count(from string) (n int) {
	c.Helper()
	require.NoError(c, c.pool.QueryRow(c.ctx, "SELECT count(*) FROM "+from).Scan(&n))
	return n
}

// performed returns the steps whose effects have happened, by task.
func (c *cluster) performed() map[string][]int {
	c.Helper()
	data, err := os.ReadFile(c.effects)
	require.NoError(c, err)
	steps := map[string][]int{}
	for line := range strings.Lines(string(data)) {
		id, number, _ := strings.Cut(strings.TrimSpace(line), " ")
		step, err := strconv.Atoi(number)
		require.NoError(c, err)
		steps[id] = append(steps[id], step)
	}
	return steps
}

// approval accepts every open question of a task.
func approval(task harness.Task) map[string]harness.Answer {
	answers := map[string]harness.Answer{}
	for key := range task.InputRequests {
		answers[key] = harness.Accept(harness.Args{"confirm": true})
	}
	return answers
}
