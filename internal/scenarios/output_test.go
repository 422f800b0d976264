package scenarios

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/faulty"
)

// printed returns all that is kept of a task's output, and how much is not.
func (w *world) printed(id string) (text string, dropped int64) {
	w.t.Helper()
	for from := int64(0); ; {
		part, err := w.tasks.ReadOutput(context.Background(), id, from)
		require.NoError(w.t, err)
		require.True(w.t, utf8.ValidString(part.Text))
		if text, dropped = text+part.Text, dropped+part.Dropped; part.Next == from {
			return text, dropped
		}
		from = part.Next
	}
}

func (w *world) output(id string) string {
	w.t.Helper()
	text, dropped := w.printed(id)
	require.Zero(w.t, dropped)
	return text
}

func lines(from, to int) string {
	var all strings.Builder
	for i := from; i <= to; i++ {
		fmt.Fprintln(&all, "line", i)
	}
	return all.String()
}

// chatter prints numbered lines, some seconds apart, and fails at the end if asked to.
func chatter(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	n := req.GetInt("lines", 0)
	for i := 1; i <= n; i++ {
		fmt.Fprintln(mcptasks.Output(ctx), "line", i)
		mcptasks.Progress(ctx, float64(i), float64(n), "talking")
		if pause := req.GetFloat("seconds", 0); pause > 0 {
			if err := linger(ctx, time.Duration(pause*float64(time.Second))); err != nil {
				return nil, err
			}
		}
	}
	if req.GetBool("fail", false) {
		return nil, errBank
	}
	return text("%d lines", n)
}

func TestOutputIsStoredWithinASecond(t *testing.T) {
	bubble(t, "and stays after a crash", func(t *testing.T) {
		c := newCluster(t)
		a, b := c.add(), c.add()
		a.tool("chatter", chatter)
		id := a.p.start("chatter", obj{"lines": 9, "seconds": 10})
		pass(time.Second - time.Millisecond)
		assert.Equal(t, lines(1, 1), b.output(id))
		pass(10 * time.Second)
		a.cable.Cut(true)
		pass(time.Minute)
		assert.Equal(t, mcp.TaskStatusFailed, b.task(id).Status)
		assert.Equal(t, lines(1, 2), b.output(id))
		require.NoError(t, b.tasks.Delete(t.Context(), id))
		_, err := b.tasks.ReadOutput(t.Context(), id, 0)
		assert.ErrorIs(t, err, mcptasks.ErrNotFound)
	})
	bubble(t, "before the task is seen to end, and also after a cancel", func(t *testing.T) {
		w := newWorld(t)
		w.tool("chatter", chatter)
		w.simple("tidy", func(ctx context.Context) (*mcp.CallToolResult, error) {
			<-ctx.Done()
			fmt.Fprint(mcptasks.Output(ctx), "tidied up")
			return nil, ctx.Err()
		})
		p := w.peer(modern)
		quick, cancelled := p.start("chatter", obj{"lines": 3}), p.start("tidy", nil)
		pass(0)
		require.Equal(t, mcp.TaskStatusCompleted, w.task(quick).Status)
		assert.Equal(t, lines(1, 3), w.output(quick))
		p.cancel(cancelled)
		pass(time.Second)
		assert.Equal(t, "tidied up", w.output(cancelled))
	})
}

func TestWritingNeverWaitsForTheStore(t *testing.T) {
	const writers, each = 8, 1_500 // 12 MB, which is more than waits in memory
	underEachFault(t, func(t *testing.T, fault faulty.Fault) {
		t.Setenv("TMPDIR", t.TempDir())
		w, store := newTroubledWorld(t, mcptasks.WithEncryption(make([]byte, 32)))
		var took atomic.Int64
		w.simple("flood", func(ctx context.Context) (*mcp.CallToolResult, error) {
			began := time.Now()
			var all sync.WaitGroup
			for g := range writers {
				all.Go(func() {
					for i := range each {
						fmt.Fprintf(mcptasks.Output(ctx), "%d %d %s\n", g, i, strings.Repeat("SECRET", 166))
					}
				})
			}
			all.Wait()
			took.Store(int64(1 + time.Since(began)))
			return text("done")
		})
		store.Inflict(fault, "AppendOutput")
		p := w.peer(modern)
		id := p.start("flood", nil)
		pass(30 * time.Second)
		assert.EqualValues(t, 1, took.Load())
		store.Heal()
		assert.Equal(t, "done", p.outcome(id).text())
		var next [writers]int
		for line := range strings.Lines(w.output(id)) {
			g := line[0] - '0'
			require.Equal(t, fmt.Sprintf("%d %d %s\n", g, next[g], strings.Repeat("SECRET", 166)), line)
			next[g]++
		}
		assert.Equal(t, slices.Repeat([]int{each}, writers), next[:])
		stored, err := store.Output(t.Context(), "", id, 0, 1)
		require.NoError(t, err)
		assert.NotContains(t, string(stored.Chunks[0].Data), "SECRET")
		left, _ := os.ReadDir(os.TempDir())
		assert.Empty(t, left)
	})
}

func TestReadersGetValidText(t *testing.T) {
	for seed := range uint64(20) {
		bubble(t, fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, w := rand.New(rand.NewPCG(seed, 0)), newWorld(t)
			var whole []byte
			for range 100 {
				whole = append(whole, []string{"a", "\x00", "é", "€", "😀", "\n", "x\xffx", "x\xe2\x82x"}[random.IntN(8)]...)
			}
			w.simple("dribble", func(ctx context.Context) (*mcp.CallToolResult, error) {
				for rest := whole; len(rest) > 0; time.Sleep(time.Second) {
					n, _ := mcptasks.Output(ctx).Write(rest[:min(1+random.IntN(5), len(rest))])
					rest = rest[n:]
				}
				_, _ = mcptasks.Output(ctx).Write([]byte("\xf0\x9f"))
				return text("done")
			})
			var got strings.Builder
			assert.Equal(t, "done", callForText(mcptasks.WatchOutput(t.Context(), &got), t, route{modern, "in-process"}.client(w), "dribble", nil))
			assert.Equal(t, strings.ToValidUTF8(string(whole), "\uFFFD")+"\uFFFD", got.String())
		})
	}
}

func TestTheOldestOutputGoesPastTheLimit(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		w := newWorld(t, mcptasks.WithLimits(mcptasks.Limits{OutputBytes: 10_000}))
		w.tool("chatter", chatter)
		c, all := route{modern, "HTTP"}.client(w), lines(1, 5000)
		id := submitted(t, c, "chatter", obj{"lines": 5000, "seconds": 0.01})
		pass(time.Minute)
		kept, dropped := w.printed(id)
		assert.Equal(t, all[dropped:], kept)
		assert.InDelta(t, 11_250, len(kept), 1_250)
		var got strings.Builder
		_, err := c.Wait(mcptasks.WatchOutput(t.Context(), &got), id)
		require.NoError(t, err)
		assert.Equal(t, fmt.Sprintf("[%d bytes of output are no longer kept]\n%s", dropped, kept), got.String())
		last, err := w.tasks.ReadOutput(t.Context(), id, -10)
		require.NoError(t, err)
		assert.Equal(t, mcptasks.OutputPart{Text: "line 5000\n", Start: int64(len(all) - 10), Next: int64(len(all)), Total: int64(len(all)), Ended: true}, last)
	})
}

func TestAReplayDoesNotRepeatOutput(t *testing.T) {
	work := func(ctx context.Context) (*mcp.CallToolResult, error) {
		out := mcptasks.Output(ctx)
		fmt.Fprintln(out, "begins")
		for i := range 2 {
			_, err := mcptasks.Step(ctx, fmt.Sprint("step ", i), func(ctx context.Context) (bool, error) {
				fmt.Fprintln(out, "tick")
				err := linger(ctx, 20*time.Second)
				if err == nil {
					fmt.Fprintln(mcptasks.Output(ctx), "tock")
				}
				return true, err
			})
			fmt.Fprintln(out, "between")
			if err = cmp.Or(err, mcptasks.Sleep(ctx, "nap", 20*time.Second)); err != nil {
				fmt.Fprintln(out, "stopped:", err)
				return nil, err
			}
		}
		fmt.Fprintln(out, "between")
		return unless(linger(ctx, 20*time.Second), "done")
	}
	const want = "begins\ntick\ntock\nbetween\ntick\ntock\nbetween\nbetween\n"
	for _, at := range []time.Duration{10, 30, 50, 70, 90} {
		t.Run(fmt.Sprint("after ", at*time.Second), func(t *testing.T) {
			for _, restart := range []func(*fleet, replica, ...any) replica{(*fleet).crash, (*fleet).redeploy} {
				eachWayToWait(t, func(t *testing.T, f *fleet) {
					f.work = work
					r := f.add()
					id := r.p.start("work", nil)
					pass(at * time.Second)
					r = restart(f, r)
					pass(2 * time.Minute)
					assert.Equal(t, "done", r.p.outcome(id).text())
					assert.Equal(t, want, r.output(id))
				})
			}
		})
	}
	bubble(t, "but shows a step that runs again and prints something else", func(t *testing.T) {
		f := newFleet(t)
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			_, err := mcptasks.Step(ctx, "build", func(ctx context.Context) (bool, error) {
				f.effects.add("build")
				fmt.Fprintln(mcptasks.Output(ctx), "run", len(f.effects.all()))
				return true, linger(ctx, 20*time.Second)
			})
			return unless(err, "done")
		}
		r := f.add()
		id := r.p.start("work", nil)
		pass(time.Second)
		r = f.crash(r)
		r.p.outcome(id)
		assert.Equal(t, "run 1\nrun 2\n", r.output(id))
	})
}

func TestOutputAsAResource(t *testing.T) {
	bubble(t, "beside a template that matches every URI", func(t *testing.T) {
		w := newWorld(t)
		w.s.AddResourceTemplate(mcp.NewResourceTemplate("{+uri}", "all"), func(context.Context, mcp.ReadResourceRequest) ([]mcp.ResourceContents, error) {
			return nil, errBank
		})
		w.tool("chatter", chatter)
		var got strings.Builder
		callForText(mcptasks.WatchOutput(t.Context(), &got), t, route{modern, "HTTP"}.client(w), "chatter", obj{"lines": 1})
		assert.Equal(t, lines(1, 1), got.String())
	})
	onRoutes(t, anyRoute, func(t *testing.T, r route) {
		w := newWorld(t)
		w.tool("chatter", chatter, mcptasks.After(time.Second))
		var got logBuffer
		c, ctx := r.client(w), mcptasks.WatchOutput(t.Context(), &got)
		time.AfterFunc(15*time.Second, func() { assert.Equal(t, lines(1, 2), got.String(), "it comes as it is written") })
		assert.Equal(t, "3 lines", callForText(ctx, t, c, "chatter", obj{"lines": 3, "seconds": 10}))
		assert.Equal(t, "1 lines", callForText(ctx, t, c, "chatter", obj{"lines": 1}))
		assert.Equal(t, lines(1, 3)+lines(1, 1), got.String(), "a quick call has output too")
	})
	bubble(t, "is private", func(t *testing.T) {
		refuse := mcptasks.WithAuthorize(func(_ context.Context, op mcptasks.Operation, task mcptasks.Task) error {
			if op == mcptasks.OpGet && task.Tool == "sleep" {
				return errBank
			}
			return nil
		})
		w := newWorld(t, ownerByToken, refuse, server.WithCacheHints(60_000, mcp.CacheScopePublic))
		w.tool("chatter", chatter)
		ann, bob := w.peer(modern).as("ann"), w.peer(modern).as("bob")
		id := ann.start("chatter", obj{"lines": 2})
		pass(0)
		read := func(p *peer, id, query string) message {
			return p.do("resources/read", obj{"uri": "mcptasks://tasks/" + id + "/output" + query})
		}
		assert.Equal(t, "mcptasks://tasks/{taskId}/output{?from}", ann.do("resources/templates/list", obj{}).str("result", "resourceTemplates", 0, "uriTemplate"))
		whole := read(ann, id, "")
		assert.Equal(t, lines(1, 2), whole.str("result", "contents", 0, "text"))
		assert.Equal(t, []any{"private", 0.0}, []any{whole.at("result", "cacheScope"), whole.at("result", "ttlMs")})
		assert.Equal(t, lines(2, 2), read(ann, id, "?from=7").str("result", "contents", 0, "text"))
		requireRefusal(t, read(ann, id, "?from=x"), mcp.INVALID_PARAMS, "from must be")
		requireRefusal(t, read(bob, id, ""), mcp.INVALID_PARAMS, "task not found")
		requireRefusal(t, read(ann, ann.start("sleep", nil), ""), mcp.INVALID_REQUEST, "not authorized")
	})
}
