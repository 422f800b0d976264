package scenarios

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/faulty"
)

func held(rec driver.Record) bool { return rec.Phase == driver.PhaseHeld }

func TestNewsThatOvertakesAReply(t *testing.T) {
	late := faulty.RepliesLate(5 * time.Millisecond)
	chargeLater := func(f *fleet) {
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			time.Sleep(2 * time.Second)
			return unless(f.effect(ctx, "charge"), "done")
		}
	}
	bubble(t, "a cancel just after a create", func(t *testing.T) {
		f := newFleet(t)
		chargeLater(f)
		a, b := f.add(), f.add()
		a.cable.Inflict(late, "Create")
		reply := a.p.begin(t.Context(), "tools/call", a.p.callParams("work", nil))
		pass(time.Millisecond)
		require.NoError(t, b.tasks.Cancel(t.Context(), b.stored()[0].ID))
		a.p.wait(reply)
		pass(10 * time.Second)
		assert.Empty(t, f.effects.all())
	})
	bubble(t, "a cancel just after a claim", func(t *testing.T) {
		f := newFleet(t)
		chargeLater(f)
		front, worker := f.add(mcptasks.WithWorkers(0)), f.add()
		worker.cable.InflictWhen(held, late, "Update")
		pass(time.Second)
		id := front.p.start("work", nil)
		pass(time.Millisecond)
		require.Equal(t, mcptasks.StageRunning, front.task(id).Stage())
		require.NoError(t, front.tasks.Cancel(t.Context(), id))
		pass(10 * time.Second)
		assert.Empty(t, f.effects.all())
	})
	bubble(t, "a claim just after a create", func(t *testing.T) {
		f := newFleet(t)
		chargeLater(f)
		front, _ := f.add(mcptasks.WithWorkers(0)), f.add()
		front.cable.Inflict(late, "Create")
		assert.Equal(t, "done", front.p.outcome(front.p.start("work", nil)).text())
		assert.Equal(t, []string{"charge"}, f.effects.all())
	})
	bubble(t, "a whole attempt before a slow claim", func(t *testing.T) {
		f := newFleet(t)
		chargeLater(f)
		front, slow := f.add(mcptasks.WithWorkers(0)), f.add()
		var landed list[bool]
		slow.cable.InflictWhen(held, func(ctx context.Context, call func() error) error {
			slow.cable.Heal()
			err := faulty.ArrivesLate(4*time.Second)(ctx, call)
			landed.add(err == nil)
			return err
		}, "Update")
		pass(time.Second)
		id := front.p.start("work", nil)
		pass(time.Millisecond)
		quick := f.add()
		pass(time.Second)
		require.Equal(t, mcptasks.StageRunning, front.task(id).Stage())
		require.NoError(t, quick.shutdown(2*time.Second))
		require.Equal(t, mcptasks.StageQueued, front.task(id).Stage())
		assert.Equal(t, "done", front.p.outcome(id).text())
		assert.Equal(t, []bool{true}, landed.all(), "the claim goes by the task as it is by then")
		assert.Equal(t, []string{"charge"}, f.effects.all())
	})
	bubble(t, "a cancel just after a question", func(t *testing.T) {
		var events list[string]
		w, store := newTroubledWorld(t, noteEvents(&events))
		store.InflictWhen(func(rec driver.Record) bool { return rec.Status == mcp.TaskStatusInputRequired }, late, "Update")
		p := w.peer(modern)
		id := p.start("ask", nil)
		pass(time.Millisecond)
		p.cancel(id)
		pass(time.Second)
		assert.Equal(t, []string{"created working", "input_required input_required", "ended cancelled"}, events.all())
	})
}

func TestAloneOnAMemoryStoreTasksFinishAtShutdown(t *testing.T) {
	bubble(t, "of the user's size", func(t *testing.T) {
		w := newWorld(t, mcptasks.WithStore(mcptasks.NewMemoryStore(2<<30)))
		w.tool("job", w.sleep, mcptasks.Resumable())
		id := w.peer(modern).start("job", obj{"seconds": 30})
		require.NoError(t, w.shutdown(time.Minute))
		assert.Equal(t, mcp.TaskStatusCompleted, w.task(id).Status)
	})
}

func TestAStalledStoreCostsNoTask(t *testing.T) {
	blocks := func(until time.Time) faulty.Fault { // as a lock does
		return func(ctx context.Context, call func() error) error {
			if err := linger(ctx, time.Until(until)); err != nil {
				return err
			}
			return call()
		}
	}
	faults := map[string]func(time.Time) faulty.Fault{
		"blocks": blocks, "hangs": func(time.Time) faulty.Fault { return faulty.Stalls }, "fails": func(time.Time) faulty.Fault { return faulty.Fails },
	}
	for name, fault := range faults {
		for what, methods := range map[string][]string{"writes": {"Create", "Update", "Renew", "Purge"}, "everything": nil} {
			bubble(t, name+" "+what, func(t *testing.T) {
				c := newCluster(t)
				a, b := c.add(), c.add()
				a.p.start("sleep", obj{"seconds": 9999})
				b.p.start("sleep", obj{"seconds": 9999})
				for stall := 6 * time.Second; stall < 25*time.Second; stall += 370 * time.Millisecond {
					a.cable.Inflict(fault(time.Now().Add(stall)), methods...)
					b.cable.Inflict(fault(time.Now().Add(stall)), methods...)
					pass(stall)
					a.cable.Heal()
					b.cable.Heal()
					pass(25 * time.Second)
					for _, task := range a.stored() {
						require.Equal(t, mcp.TaskStatusWorking, task.Status, "after a stall of %v", stall)
					}
				}
			})
		}
	}
}

func TestOneStalledLeaseCostsNoTask(t *testing.T) {
	bubble(t, "though it holds up the renewal of the rest", func(t *testing.T) {
		c := newCluster(t)
		store := &lockedLease{Store: c.store}
		c.store = store
		a, _ := c.add(), c.add()
		var last string
		for range 3 {
			last = a.p.start("sleep", obj{"seconds": 9999})
			pass(2 * time.Second)
		}
		pass(time.Second)
		store.lock.Store(&leaseLock{last, time.Now().Add(25 * time.Second)})
		pass(time.Minute)
		assert.EqualValues(t, 3, a.tasks.Stats().Running)
	})
}

// On a starved processor a renewal can take most of a lease to commit, and the next is late too.
func TestARenewalThatArrivesSpentShowsALivingHolder(t *testing.T) {
	for silence, want := range map[time.Duration]mcp.TaskStatus{6 * time.Second: mcp.TaskStatusWorking, 13 * time.Second: mcp.TaskStatusFailed} {
		bubble(t, fmt.Sprint("and then nothing for ", silence), func(t *testing.T) {
			c := newCluster(t)
			a, b := c.add(), c.add()
			id := a.p.start("sleep", obj{"seconds": 9999})
			rec, err := c.store.Get(t.Context(), "", id)
			require.NoError(t, err)
			a.cable.Cut(true)
			arrived := make(chan struct{})
			b.cable.Inflict(func(ctx context.Context, probe func() error) error {
				b.cable.Heal()
				_, err := c.store.Renew(ctx, "", []driver.Lease{{ID: rec.ID, Epoch: rec.Epoch}}, time.Second)
				assert.NoError(t, err)
				close(arrived)
				return probe()
			}, "Renew")
			<-arrived
			pass(silence)
			a.cable.Cut(false)
			pass(time.Minute)
			assert.Equal(t, want, b.task(id).Status)
		})
	}
}

// A lockedLease makes each renewal that names one task wait until a time.
type lockedLease struct {
	driver.Store
	lock atomic.Pointer[leaseLock]
}

type leaseLock struct {
	id    string
	until time.Time
}

func (l *lockedLease) Renew(ctx context.Context, ns string, held []driver.Lease, lease time.Duration) ([]driver.Lease, error) {
	lock := l.lock.Load()
	if lock != nil && slices.ContainsFunc(held, func(s driver.Lease) bool { return s.ID == lock.id }) {
		if err := linger(ctx, time.Until(lock.until)); err != nil {
			return nil, err
		}
	}
	return l.Store.Renew(ctx, ns, held, lease)
}

func TestOnlyTheCulpritIsFailedForItsCrashes(t *testing.T) {
	// run serves until a task has failed, with a new process after each crash.
	run := func(t *testing.T, healthy int, work func(*fleet, context.Context, func()) error) (replica, time.Duration) {
		f, crashed := newFleet(t), make(chan struct{}, 1)
		var current atomic.Pointer[replica]
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			return unless(work(f, ctx, func() { current.Load().cable.Cut(true); crashed <- struct{}{}; <-ctx.Done() }), "done")
		}
		boot := func() replica {
			r := f.add(mcptasks.WithLease(time.Second))
			r.tool("healthy", r.sleep, mcptasks.Resumable())
			current.Store(&r)
			return r
		}
		r, began := boot(), time.Now()
		for range healthy {
			r.p.start("healthy", obj{"seconds": 3600})
		}
		for id := r.p.start("work", nil); time.Since(began) < 5*time.Minute; pass(100 * time.Millisecond) {
			if len(crashed) > 0 {
				<-crashed
				go r.shutdown(0) //nolint:errcheck // it is cut off, and would only go on failing to renew its leases
				r = boot()
			} else if rec, _ := f.store.Get(t.Context(), "", id); rec.Phase == driver.PhaseEnded {
				break
			}
		}
		return r, time.Since(began)
	}
	bubble(t, "among 51", func(t *testing.T) {
		r, took := run(t, 50, func(_ *fleet, ctx context.Context, crash func()) error {
			time.Sleep(time.Second)
			crash()
			return context.Cause(ctx)
		})
		assert.Less(t, took, 2*time.Minute)
		pass(2 * time.Minute)
		for _, task := range r.stored() {
			assert.Equal(t, map[string]mcptasks.Stage{"work": mcptasks.StageFailed, "healthy": mcptasks.StageRunning}[task.Tool], task.Stage())
		}
	})
	bubble(t, "not one that gets further, nor its neighbours", func(t *testing.T) {
		r, _ := run(t, 20, func(f *fleet, ctx context.Context, crash func()) error {
			for i := range 12 {
				before := len(f.effects.all())
				if err := f.effect(ctx, fmt.Sprint(i)); err != nil {
					return err
				}
				if len(f.effects.all()) > before {
					time.Sleep(time.Second)
					crash()
				}
			}
			return nil
		})
		pass(time.Minute)
		for _, task := range r.stored() {
			assert.Equal(t, map[string]mcptasks.Stage{"work": mcptasks.StageSucceeded, "healthy": mcptasks.StageRunning}[task.Tool], task.Stage())
		}
	})
}

func TestTroubleAtADeploy(t *testing.T) {
	start := func(t *testing.T, options ...any) (*fleet, replica, string) {
		f := newFleet(t)
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			return unless(cmp.Or(f.effect(ctx, "submit"), linger(ctx, 10*time.Second)), "done")
		}
		a := f.add(options...)
		id := a.p.start("work", obj{})
		pass(0)
		return f, a, id
	}
	restoring := func(fault func() error) mcptasks.Option {
		return mcptasks.WithSavedContext(func(context.Context) ([]byte, error) { return nil, nil },
			func(ctx context.Context, _ []byte) (context.Context, error) { return ctx, fault() })
	}
	requireFailed := func(t *testing.T, r replica, id, reason string) {
		assert.Equal(t, mcptasks.StageFailed, r.task(id).Stage())
		assert.Contains(t, r.task(id).Message, reason)
		steps, err := r.tasks.Steps(t.Context(), id)
		require.NoError(t, err)
		assert.Contains(t, steps, "submit")
		assert.Regexp(t, "level=ERROR.*cannot resume a task.*"+id, r.log.String())
	}
	bubble(t, "a restore that fails for a while", func(t *testing.T) {
		f, a, id := start(t)
		began := time.Now()
		b := f.redeploy(a, restoring(func() error {
			if time.Since(began) < 20*time.Second {
				return errBank
			}
			return nil
		}))
		pass(5 * time.Second)
		assert.Contains(t, b.task(id).Message, "cannot resume the task yet")
		assert.Equal(t, "done", b.p.outcome(id).text())
	})
	bubble(t, "one that always does", func(t *testing.T) {
		f, a, id := start(t)
		b := f.redeploy(a, restoring(func() error { return errBank }))
		pass(290 * time.Second)
		assert.Equal(t, mcp.TaskStatusWorking, b.task(id).Status)
		pass(20 * time.Second)
		requireFailed(t, b, id, errBank.Error())
	})
	bubble(t, "one that says it is for good", func(t *testing.T) {
		f, a, id := start(t)
		requireFailed(t, f.redeploy(a, restoring(func() error { return mcptasks.Permanent(errBank) })), id, errBank.Error())
	})
	bubble(t, "a new required argument", func(t *testing.T) {
		f, a, id := start(t)
		b := f.cluster.add(server.WithInputSchemaValidation())
		b.s.AddTools(b.tasks.Tool(mcp.NewTool("work", mcp.WithString("region", mcp.Required())), b.sleep, mcptasks.Resumable()))
		require.NoError(t, a.shutdown(time.Second))
		pass(2 * time.Second)
		requireFailed(t, b, id, "region")
	})
	needsRegion := func(r replica, before handlerFunc) {
		r.s.AddTools(r.tasks.Tool(mcp.NewTool("work", mcp.WithString("region", mcp.Required())),
			func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				if _, err := before(ctx); err != nil {
					return nil, err
				}
				_, err := req.RequireString("region")
				return mcp.NewToolResultErrorFromErr("bad call", err), nil
			}, mcptasks.Resumable()))
	}
	bubble(t, "one that only the handler checks", func(t *testing.T) {
		f, a, id := start(t)
		b := f.cluster.add()
		needsRegion(b, func(context.Context) (*mcp.CallToolResult, error) { return text("nothing") })
		require.NoError(t, a.shutdown(time.Second))
		pass(2 * time.Second)
		requireFailed(t, b, id, `now requires the argument "region"`)
	})
	bubble(t, "but not one that the call always lacked", func(t *testing.T) {
		c := newCluster(t)
		a, b := c.add(), c.add()
		for _, r := range []replica{a, b} {
			needsRegion(r, func(ctx context.Context) (*mcp.CallToolResult, error) { return nil, linger(ctx, 10*time.Second) })
		}
		id := a.p.start("work", obj{})
		require.NoError(t, a.shutdown(time.Second))
		pass(time.Minute)
		assert.Equal(t, mcptasks.StageToolError, b.task(id).Stage())
	})
	bubble(t, "a step's value of another type", func(t *testing.T) {
		f, a, id := start(t)
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			_, err := mcptasks.Step(ctx, "submit", func(context.Context) (int, error) { return 1, nil })
			return mcp.NewToolResultErrorFromErr("sorry", err), nil
		}
		requireFailed(t, f.redeploy(a), id, "does not fit int")
	})
	bubble(t, "no workers anywhere", func(t *testing.T) {
		f, a, id := start(t)
		b := f.redeploy(a, mcptasks.WithWorkers(0))
		pass(20 * time.Second)
		assert.Equal(t, mcptasks.StageStranded, b.task(id).Stage())
		assert.Regexp(t, "level=WARN.*WithWorkers", b.log.String())
	})
	bubble(t, "a key that nobody has", func(t *testing.T) {
		f, a, _ := start(t, mcptasks.WithEncryption(make([]byte, 32)))
		beside := f.redeploy(a)
		later := f.add() // it hears no news of the task, and meets it only in listings
		pass(20 * time.Second)
		assert.Regexp(t, "level=WARN.*WithEncryption", beside.log.String())
		assert.Regexp(t, "level=WARN.*WithEncryption", later.log.String())
	})
	bubble(t, "middleware that answers by itself", func(t *testing.T) {
		f, a, id := start(t)
		requireFailed(t, f.redeploy(a, server.WithToolHandlerMiddleware(func(server.ToolHandlerFunc) server.ToolHandlerFunc {
			return func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) { return text("cached") }
		})), id, "without running the tool")
	})
	bubble(t, "a new name", func(t *testing.T) {
		f, a, id := start(t)
		b := f.cluster.add()
		require.NoError(t, a.shutdown(time.Second))
		pass(21 * time.Second)
		assert.Equal(t, `waiting for a server that has the tool "work"`, b.p.get(id).str("result", "statusMessage"))
		assert.Equal(t, mcptasks.StageStranded, b.task(id).Stage())
		assert.Regexp(t, "level=WARN.*FormerNames", b.log.String())

		b.simple("labour", f.work, mcptasks.Resumable(), mcptasks.FormerNames("work"))
		pass(2 * time.Second)
		assert.Empty(t, b.task(id).Message)
		assert.Equal(t, "done", b.p.outcome(id).text())
		assert.Equal(t, []string{"submit"}, f.effects.all())
	})
}

func TestAWorkerThatLosesATakeoverRunsTheTaskWithoutAPause(t *testing.T) {
	bubble(t, "the queue offers it while the worker's own write is on its way", func(t *testing.T) {
		var taken, resumed list[time.Time]
		f := newFleet(t)
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			resumed.add(time.Now())
			return unless(linger(ctx, time.Hour), "done")
		}
		old := f.add()
		old.p.start("work", nil)
		old.cable.Cut(true)
		front, worker := f.add(mcptasks.WithWorkers(0)), f.add()
		front.cable.Inflict(faulty.ArrivesLate(time.Millisecond), "Update")
		worker.cable.Inflict(faulty.ArrivesLate(10*time.Millisecond), "Update")
		front.tasks.Measure(func(m mcptasks.Measurement) {
			if m.Kind == mcptasks.MeasureTakeover {
				taken.add(time.Now())
			}
		})
		pass(15 * time.Second)
		require.Len(t, taken.all(), 1)
		require.Len(t, resumed.all(), 2)
		assert.Less(t, resumed.all()[1].Sub(taken.all()[0]), 20*time.Millisecond, "which is two writes")
	})
}
