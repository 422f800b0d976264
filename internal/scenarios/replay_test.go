package scenarios

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/driver"
)

func TestAnAnswerBelongsToItsQuestion(t *testing.T) {
	for name, message := range map[string]func(string) string{
		"other words": func(db string) string { return "Drop " + db + "?" }, "the same words": func(string) string { return "Sure?" },
	} {
		bubble(t, name, func(t *testing.T) {
			f := newFleet(t)
			f.work = f.dropDatabases(message)
			a := f.add()
			id := a.p.start("work", nil)
			pass(0)
			a.p.update(id, obj{"confirm": approval})
			pass(0)
			asked := a.p.get(id).at("result", "inputRequests")
			b := f.redeploy(a)
			assert.Equal(t, []string{"dropped staging"}, f.effects.all(), "nobody approved production")
			assert.Equal(t, asked, b.p.get(id).at("result", "inputRequests"))
			b.p.update(id, obj{"confirm#2": approval})
			assert.Equal(t, "done", b.p.outcome(id).text())
		})
	}
	for name, answered := range map[string]bool{"a question that changed after its answer": true, "one that changed while open": false} {
		bubble(t, name, func(t *testing.T) {
			f, price := newFleet(t), 5
			f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
				price := price
				if _, err := mcptasks.Elicit(ctx, "pay", confirmation(fmt.Sprint("Pay ", price))); err != nil {
					return nil, err
				}
				return unless(linger(ctx, time.Minute), "paid %d", price)
			}
			a := f.add()
			id := a.p.start("work", nil)
			pass(0)
			if answered {
				a.p.update(id, obj{"pay": approval})
			}
			pass(0)
			price = 500
			b := f.redeploy(a)
			asked := b.p.get(id)
			require.Len(t, asked.at("result", "inputRequests"), 1)
			assert.Equal(t, "Pay 500", asked.str("result", "inputRequests", "pay#2", "params", "message"))
			b.p.update(id, obj{"pay": approval})
			pass(0)
			assert.Equal(t, "input_required", b.p.status(id), "an answer to the old words counts for nothing")
		})
	}
}

func (f *fleet) dropDatabases(message func(db string) string) handlerFunc {
	return func(ctx context.Context) (*mcp.CallToolResult, error) {
		for _, db := range []string{"staging", "production"} {
			if _, err := mcptasks.Step(ctx, "drop "+db, func(ctx context.Context) (bool, error) {
				_, err := mcptasks.Elicit(ctx, "confirm", confirmation(message(db)))
				if err == nil {
					f.effects.add("dropped " + db)
				}
				return true, err
			}); err != nil {
				return nil, err
			}
		}
		return text("done")
	}
}

// leftByFirstRelease stores a queued task of the tool "work" as the first release did.
func (f *fleet) leftByFirstRelease(state string, entries ...string) string {
	journal := [][]byte{[]byte(`{"call":{"params":{"name":"work"},"client":{"tasks":true}}}`)}
	for _, entry := range entries {
		journal = append(journal, []byte(entry))
	}
	now := time.Now()
	rec, err := f.store.Create(f.t.Context(), driver.Record{
		ID: uuid.NewString(), Tool: "work", Phase: driver.PhaseQueued, Stage: driver.StageQueued, Epoch: 2, Status: mcp.TaskStatusWorking,
		CreatedAt: now, UpdatedAt: now, DueAt: now.Add(time.Hour), Retention: time.Hour,
		State: []byte(`{"resumable":true,"runTime":3600000000000,"hasSteps":true` + state + `}`),
	}, journal, driver.Quota{Total: 9, PerOwner: 9})
	require.NoError(f.t, err)
	return rec.ID
}

func TestJournalsOfTheFirstRelease(t *testing.T) {
	const (
		approved = `{"reply":{"key":"confirm","answer":{"action":"accept","content":{}}}}`
		dropped  = `{"step":{"name":"drop staging","value":true}}`
	)
	open := `,"questions":{"confirm#2":{"request":` + string(marshal(mcp.NewElicitationInputRequest(confirmation("Drop production?")))) + `}}`
	for name, c := range map[string]struct {
		state   string
		entries []string
		effects []string
	}{
		"an answer for a step that is over":  {"", []string{approved, dropped}, nil},
		"the same, with the next one open":   {open, []string{approved, dropped}, nil},
		"an answer for a step still to come": {"", []string{approved}, []string{"dropped staging"}},
	} {
		bubble(t, name, func(t *testing.T) {
			f := newFleet(t)
			f.work = f.dropDatabases(func(db string) string { return "Drop " + db + "?" })
			id := f.leftByFirstRelease(c.state, c.entries...)
			a := f.add()
			pass(2 * time.Second)
			b := f.redeploy(a)
			assert.Equal(t, c.effects, f.effects.all())
			assert.Equal(t, []string{"confirm#2"}, slices.Collect(maps.Keys(b.task(id).InputRequests)))
			b.p.update(id, obj{"confirm#2": approval})
			assert.Equal(t, "done", b.p.outcome(id).text())
		})
	}
}

type declinedError struct{ Code int }

func (e *declinedError) Error() string { return fmt.Sprint("declined with ", e.Code) }

// A statusError says what it is by a method, from a field that JSON does not see.
type statusError struct{ status int }

func (e statusError) Error() string        { return "the API refused" }
func (e statusError) Is(target error) bool { return target == errBank && e.status == 402 }

var errBank = errors.New("the bank said no")

func TestFailuresAreReplayed(t *testing.T) {
	bubble(t, "a step that the handler got past", func(t *testing.T) {
		f, works := newFleet(t), false
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			_, err := mcptasks.Step(ctx, "card", func(context.Context) (bool, error) {
				if f.effects.add("card"); works {
					return true, nil
				}
				return false, fmt.Errorf("%w: %w", errBank, &declinedError{51})
			})
			var declined *declinedError
			if !errors.Is(err, errBank) || !errors.As(err, &declined) {
				return text("by card")
			}
			return unless(cmp.Or(f.effect(ctx, "invoice"), linger(ctx, time.Minute)), "%v; code %d", err, declined.Code)
		}
		a := f.add()
		id := a.p.start("work", nil)
		pass(0)
		works = true
		assert.Equal(t, "the bank said no: declined with 51; code 51", f.crash(a).p.outcome(id).text())
		assert.Equal(t, []string{"card", "invoice"}, f.effects.all())
	})
	pay := func(t *testing.T, askAfter time.Duration, options ...any) (first replica, result string) {
		f := newFleet(t)
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			_, card := mcptasks.Step(ctx, "card", func(context.Context) (bool, error) { return false, statusError{402} })
			_, other := mcptasks.Step(ctx, "other", func(context.Context) (bool, error) { return false, statusError{500} })
			if err := linger(ctx, askAfter); err != nil {
				return nil, err
			}
			said := fmt.Sprint(errors.Is(card, errBank), errors.Is(other, errBank))
			return unless(linger(ctx, time.Minute), "%s", said)
		}
		a := f.add(options...)
		id := a.p.start("work", nil)
		pass(time.Second)
		b := f.redeploy(a)
		pass(time.Minute)
		return a, b.p.outcome(id).text()
	}
	bubble(t, "an error whose method claims a sentinel", func(t *testing.T) {
		a, result := pay(t, 0)
		assert.Equal(t, "true false", result)
		assert.Regexp(t, "level=WARN.*statusError.*WithSentinels", a.log.String())
	})
	bubble(t, "the same, if only the next attempt asks", func(t *testing.T) {
		a, result := pay(t, time.Minute, mcptasks.WithSentinels(errBank))
		assert.Equal(t, "true false", result)
		assert.NotContains(t, a.log.String(), "WithSentinels")
	})
	bubble(t, "a loop that tries a step, and one inside it, again", func(t *testing.T) {
		f := newFleet(t)
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			for try := 1; ; try++ {
				_, err := mcptasks.Step(ctx, "outer", func(ctx context.Context) (bool, error) {
					if err := f.effect(ctx, "inner"); err != nil {
						return false, err
					}
					if f.effects.add(fmt.Sprint("try ", try)); try < 3 {
						return false, errBank
					}
					return true, nil
				})
				if !errors.Is(err, errBank) {
					return unless(err, "%d tries", try)
				}
				if err := linger(ctx, 10*time.Second); err != nil {
					return nil, err
				}
			}
		}
		a := f.add()
		id := a.p.start("work", nil)
		pass(15 * time.Second)
		assert.Equal(t, "3 tries", f.redeploy(a).p.outcome(id).text())
		assert.Equal(t, []string{"inner", "try 1", "try 2", "try 3"}, f.effects.all())
	})
	bubble(t, "a question whose context ran out", func(t *testing.T) {
		f := newFleet(t)
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			asking, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			if _, err := mcptasks.Elicit(asking, "age", ageForm); !errors.Is(err, context.DeadlineExceeded) {
				return nil, err
			}
			return unless(linger(ctx, 50*time.Second), "went on with the default")
		}
		a := f.add()
		id := a.p.start("work", nil)
		pass(70 * time.Second)
		assert.Equal(t, "went on with the default", f.redeploy(a).p.outcome(id).text())
	})
}

func TestStepValues(t *testing.T) {
	bubble(t, "are exact, or the step says so", func(t *testing.T) {
		w := newWorld(t)
		w.simple("values", func(ctx context.Context) (*mcp.CallToolResult, error) {
			row, _ := mcptasks.Step(ctx, "row", func(context.Context) (obj, error) { return obj{"id": int64(9007199254740993), "n": 2}, nil })
			assert.Equal(t, obj{"id": json.Number("9007199254740993"), "n": 2.0}, row)
			_, _ = mcptasks.Step(ctx, "handle", func(context.Context) (struct{ secret int }, error) { return struct{ secret int }{1}, nil })
			_, err := mcptasks.Step(ctx, "bytes", func(context.Context) (string, error) { return "\xff", nil })
			return nil, err
		})
		p := w.peer(modern)
		assert.Contains(t, p.outcome(p.start("values", nil)).str("error", "message"), `step "bytes" cannot be encoded as JSON: a string in it is not valid UTF-8`)
		assert.Contains(t, w.log.String(), "loses the unexported field")
	})
	bubble(t, "stop at the journal's limit", func(t *testing.T) {
		w := newWorld(t, mcptasks.WithLimits(mcptasks.Limits{JournalBytes: 25_000}))
		w.simple("fill", func(ctx context.Context) (*mcp.CallToolResult, error) {
			for i := 0; ; i++ {
				if _, err := mcptasks.Step(ctx, fmt.Sprint(i), func(context.Context) (string, error) { return strings.Repeat("x", 10_000), nil }); err != nil {
					return text("%d %v", i, errors.Is(err, mcptasks.ErrLimit))
				}
			}
		})
		p := w.peer(modern)
		assert.Equal(t, "2 true", p.outcome(p.start("fill", nil)).text())
	})
}

// A slowLink carries 2 MB of a journal a second.
type slowLink struct {
	driver.Store
	carried, largest atomic.Int64
}

func (l *slowLink) carry(ctx context.Context, entries [][]byte) error {
	size := int64(len(slices.Concat(entries...)))
	l.carried.Add(size)
	l.largest.Store(max(l.largest.Load(), size))
	return linger(ctx, time.Duration(size)*time.Second/2e6)
}

func (l *slowLink) Journal(ctx context.Context, ns, id string, skip, maxBytes int) ([][]byte, bool, error) {
	entries, more, err := l.Store.Journal(ctx, ns, id, skip, maxBytes)
	return entries, more, cmp.Or(err, l.carry(ctx, entries))
}

func TestALargeJournalResumesOverASlowLink(t *testing.T) {
	if testing.Short() {
		t.Skip("it moves 30 MB")
	}
	bubble(t, "in pages, each read once", func(t *testing.T) {
		f := newFleet(t)
		link := &slowLink{Store: f.store}
		f.store = link
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			for i := range 30 {
				if _, err := mcptasks.Step(ctx, fmt.Sprint(i), func(context.Context) (json.RawMessage, error) {
					f.effects.add("step")
					return json.RawMessage(`"` + strings.Repeat("x", 1e6) + `"`), nil
				}); err != nil {
					return nil, err
				}
			}
			return unless(linger(ctx, 10*time.Second), "done")
		}
		a := f.add()
		id := a.p.start("work", nil)
		pass(0)
		assert.Equal(t, "done", f.redeploy(a).p.outcome(id).text())
		assert.Len(t, f.effects.all(), 30)
		assert.Less(t, link.largest.Load(), int64(2e6))
		assert.Less(t, link.carried.Load(), int64(31e6))
	})
}

func TestAReplayKeepsNoValueThatItHasUsed(t *testing.T) {
	bubble(t, "of 6 tasks with 1 MB each", func(t *testing.T) {
		f := newFleet(t)
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			for i := range 10 {
				if _, err := mcptasks.Step(ctx, fmt.Sprint(i), func(context.Context) (string, error) { return strings.Repeat("x", 1e5), nil }); err != nil {
					return nil, err
				}
			}
			f.effects.add("arrived")
			return unless(linger(ctx, time.Hour), "done")
		}
		a := f.add()
		for range 6 {
			a.p.start("work", nil)
		}
		pass(0)
		before := liveHeap()
		f.redeploy(a)
		require.Len(t, f.effects.all(), 12)
		assert.Less(t, liveHeap()-before, 1<<20)
	})
}

func TestProgressNeverGoesBackInReplay(t *testing.T) {
	for name, grows := range map[string]bool{"8 of 20": false, "with a new step at the top": true} {
		bubble(t, name, func(t *testing.T) {
			f := newFleet(t)
			f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
				if grows && len(f.effects.all()) > 0 {
					assert.NoError(t, f.effect(ctx, "new"))
				}
				for i := 1; i <= 20; i++ {
					if err := cmp.Or(f.effect(ctx, fmt.Sprint(i)), linger(ctx, time.Second)); err != nil {
						return nil, err
					}
					mcptasks.Progress(ctx, float64(i), 20, "")
				}
				return text("done")
			}
			a := f.add()
			id := a.p.start("work", nil)
			pass(8500 * time.Millisecond)
			b := f.redeploy(a)
			var shown []float64
			for task := b.task(id); !task.Status.IsTerminal(); task = b.task(id) {
				shown = append(shown, task.Progress)
				pass(time.Second)
			}
			assert.Equal(t, []float64{8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19}, slices.Compact(shown))
		})
	}
}

// A batch counts every item that a shutdown has turned away, unless it takes care.
func TestProgressAfterTheContextHasEndedIsIgnored(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newFleet(t)
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			for i := 1; i <= 20; i++ {
				_, _ = mcptasks.Step(ctx, fmt.Sprint(i), func(ctx context.Context) (bool, error) { return true, linger(ctx, time.Minute) })
				mcptasks.Progress(ctx, float64(i), 20, "")
			}
			return mcp.NewToolResultText("done"), context.Cause(ctx)
		}
		a := f.add()
		id := a.p.start("work", nil)
		pass(8*time.Minute + time.Second)
		assert.InDelta(t, 8, f.redeploy(a).task(id).Progress, 0)
	})
}
