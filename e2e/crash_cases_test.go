package e2e

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/e2e/internal/harness"
)

func TestRestartDoesNotRepeatTheSubmitStep(t *testing.T) {
	for name, stop := range map[string]func(*harness.Process) error{
		"kill":      func(p *harness.Process) error { p.Kill(); return nil },
		"terminate": (*harness.Process).Terminate,
	} {
		t.Run(name, func(t *testing.T) {
			site := newSite(t)
			server, client := site.start()
			id := site.call(client, "steps", harness.Args{"n": 3, "approve": true})
			before := site.await(client, id, "input_required")
			require.NoError(t, stop(server))

			_, client = site.start()
			assert.Equal(t, before.InputRequests, site.await(client, id, "input_required").InputRequests)
			assert.Equal(t, "3 steps", site.approve(client, id))
			assert.Equal(t, []int{1, 2, 3}, site.effects()[id])
		})
	}
}

func TestKillFailsAnOrdinaryTask(t *testing.T) {
	site := newSite(t)
	server, client := site.start()
	id := site.call(client, "slow_compute", harness.Args{"seconds": 3600})
	server.Kill()
	_, client = site.start()
	assert.Contains(t, site.await(client, id, "failed").Error.Message, "server stopped")
}

func TestProcessesCreateOneFileAtOnce(t *testing.T) {
	fixture := harness.FixturePath(t)
	for range 10 {
		site := newSite(t)
		var servers [3]*harness.Process
		var errs [len(servers)]error
		var wg sync.WaitGroup
		for i := range servers {
			wg.Go(func() {
				if servers[i], errs[i] = harness.Launch(fixture, site.flags()...); errs[i] == nil {
					t.Cleanup(servers[i].Kill)
				}
			})
		}
		wg.Wait()
		require.NoError(t, errors.Join(errs[:]...))
		id := site.call(harness.NewClient(servers[0].URL), "steps", harness.Args{"n": 1})
		for _, server := range servers {
			site.await(harness.NewClient(server.URL), id, "completed")
		}
		for _, server := range servers {
			server.Kill()
		}
	}
}

func TestProcessPausedPastItsLeaseWritesNothing(t *testing.T) {
	site := newSite(t)
	sleeper, client := site.start()
	_, successor := site.start()
	store := openSQLite(t, site.db)
	record := func(id string) driver.Record {
		rec, err := store.Get(t.Context(), "", id)
		require.NoError(t, err)
		rec.DueAt = time.Time{} // the successor renews its lease
		return rec
	}

	id := site.call(client, "steps", harness.Args{"n": 2, "seconds": 1, "approve": true})
	site.until("the pause falls outside a write, which would hold up the whole file", func() bool {
		require.NoError(t, sleeper.Pause())
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := store.Update(ctx, "", "unknown", nil)
		if !errors.Is(err, mcptasks.ErrNotFound) {
			require.NoError(t, sleeper.Resume())
		}
		return errors.Is(err, mcptasks.ErrNotFound)
	})
	site.until("the successor has taken over and asks", func() bool {
		rec := record(id)
		return rec.Epoch > 1 && rec.Phase == driver.PhaseHeld && rec.Status == mcp.TaskStatusInputRequired
	})
	time.Sleep(siteLease) // for its merged progress report
	before := record(id)

	// The sleeper wakes in the middle of step 1, which it would record and then ask.
	require.NoError(t, sleeper.Resume())
	site.await(client, id, "input_required")
	time.Sleep(siteLease)
	require.NoError(t, sleeper.Terminate())
	assert.Equal(t, before, record(id))

	assert.Equal(t, "2 steps", site.approve(successor, id))
	assert.Contains(t, [][]int{{1, 2}, {1, 1, 2}}, site.effects()[id], "only the step in flight may repeat")
}

func TestProcessesThatSleepTogetherKeepTheirTasks(t *testing.T) {
	site := newSite(t)
	worker, client := site.start()
	other, _ := site.start()
	id := site.call(client, "slow_compute", harness.Args{"seconds": (3 * siteLease).Seconds()})

	require.NoError(t, errors.Join(worker.Pause(), other.Pause()))
	time.Sleep(2 * siteLease)
	require.NoError(t, other.Resume())
	time.Sleep(siteLease / 20)
	require.NoError(t, worker.Resume())
	site.await(client, id, "completed")
}

func TestTaskThatKillsEveryProcessFailsAfterFiveAttempts(t *testing.T) {
	harness.Slow(t)
	crasher, err := harness.Build("cmd/crasher")
	require.NoError(t, err)
	site := newSite(t)
	var id string
	for attempt := 1; attempt <= 5; attempt++ {
		server := harness.Start(t, crasher, site.db)
		if client := harness.NewClient(server.URL); attempt == 1 {
			id = site.call(client, "crash", nil)
			answers, _ := yesToAll(site.await(client, id, "input_required"))
			_ = client.Update(site.context(), id, answers) // the server may die before it replies
		}
		select {
		case <-server.Exited():
		case <-time.After(sitePatience):
			require.FailNow(t, "the task was not run again", "attempt %d", attempt)
		}
	}
	client := harness.NewClient(harness.Start(t, crasher, site.db).URL)
	assert.Contains(t, site.await(client, id, "failed").Error.Message, "each of 5 attempts")
}

// approvingUser says yes to every question.
type approvingUser struct{}

func (approvingUser) Elicit(context.Context, mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	return &mcp.ElicitationResult{ElicitationResponse: mcp.ElicitationResponse{
		Action: mcp.ElicitationResponseActionAccept, Content: map[string]bool{"confirm": true},
	}}, nil
}

// startStdio launches a fixture as a desktop host does.
func (s site) startStdio() *mcptasks.Client {
	s.Helper()
	c := mcptasks.NewClient(transport.NewStdio(harness.FixturePath(s), nil, s.flags("-stdio")...),
		client.WithElicitationHandler(approvingUser{}))
	require.NoError(s, c.Start(context.Background()))
	s.Cleanup(func() { c.Close() })
	_, err := c.Initialize(s.context(), mcp.InitializeRequest{})
	require.NoError(s, err)
	return c
}

func TestStdioServersShareAFile(t *testing.T) {
	site := newSite(t)
	ctx, first, second := site.context(), site.startStdio(), site.startStdio()
	submit := func(tool string, args map[string]any) string {
		task, err := first.Submit(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: tool, Arguments: args}})
		require.NoError(t, err)
		return task.ID
	}
	wait := func(id string) string {
		result, err := second.Wait(ctx, id)
		require.NoError(t, err)
		return mcp.GetTextFromContent(result.Content[0])
	}

	assert.Equal(t, "deleted x", wait(submit("confirm_delete", map[string]any{"filename": "x"})),
		"an answer given to one server must reach the other's handler")

	id := submit("slow_compute", map[string]any{"seconds": 3600})
	require.NoError(t, second.Cancel(ctx, id))
	_, err := first.Wait(ctx, id)
	assert.ErrorIs(t, err, mcptasks.ErrCancelled)

	id = submit("steps", map[string]any{"n": 2, "approve": true})
	site.until("step 1 is done", func() bool { return slices.Contains(site.effects()[id], 1) })
	require.NoError(t, first.Close())
	assert.Equal(t, "2 steps", wait(id), "a task must go on when its window is closed")
	assert.Equal(t, []int{1, 2}, site.effects()[id])
}

// BenchmarkResume times how long a resumable task stands still, with the default
// lease: from the signal to its server until a successor carries out a step.
func BenchmarkResume(b *testing.B) {
	for _, c := range []struct {
		name          string
		kill, standby bool
	}{
		{name: "kill and restart", kill: true},
		{name: "terminate and restart"},
		{name: "terminate beside a second process", standby: true},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				site := newSite(b)
				server := harness.Fixture(b, site.flags()...)
				var successor *harness.Process
				if c.standby {
					successor = harness.Fixture(b, site.flags()...)
				}
				id := site.call(harness.NewClient(server.URL), "steps", harness.Args{"n": 10_000, "seconds": 0.01})
				site.until("it runs", func() bool { return len(site.effects()[id]) > 0 })

				b.StartTimer()
				if c.kill {
					server.Kill()
				} else {
					require.NoError(b, server.Terminate())
				}
				done := len(site.effects()[id])
				if !c.standby {
					successor = harness.Fixture(b, site.flags()...)
				}
				site.until("it runs again", func() bool { return len(site.effects()[id]) > done })
				successor.Kill()
			}
			b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s/op")
			b.ReportMetric(0, "ns/op")
		})
	}
}
