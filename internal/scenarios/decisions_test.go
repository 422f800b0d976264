package scenarios

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

// This file checks each thing that a handler can learn from us, across a release that would decide it otherwise.

// acrossARelease runs a handler until it has said what it learned, deploys, and checks that it learns
// the same again. The handler is given the number of its release.
func acrossARelease(t *testing.T, name string, learn func(context.Context, *fleet, int) string, wantLearned string, wantEffects ...string) {
	for how, restart := range map[string]func(*fleet, replica, ...any) replica{"deploy": (*fleet).redeploy, "crash": (*fleet).crash} {
		bubble(t, name+"/"+how, func(t *testing.T) {
			f := newFleet(t)
			var learned list[string]
			release := func(n int) handlerFunc {
				return func(ctx context.Context) (*mcp.CallToolResult, error) {
					learned.add(learn(ctx, f, n))
					return unless(linger(ctx, time.Hour), "done")
				}
			}
			f.work = release(1)
			r := f.add()
			r.p.start("work", nil)
			pass(5 * time.Minute)
			f.work = release(2)
			restart(f, r)
			pass(5 * time.Minute)
			assert.Equal(t, []string{wantLearned, wantLearned}, learned.all())
			assert.Equal(t, wantEffects, f.effects.all())
		})
	}
}

// pay tries a card that works at a certain try, and falls back on an invoice.
func pay(ctx context.Context, f *fleet, b mcptasks.Backoff, worksAt int) string {
	_, err := mcptasks.Retry(ctx, "card", b, func(ctx context.Context) (bool, error) {
		if f.effects.add("try"); mcptasks.TryNumber(ctx) < worksAt {
			return false, errBank
		}
		return true, nil
	})
	if err != nil {
		return fmt.Sprint("by invoice: ", err, f.effect(ctx, "invoice"))
	}
	return "by card"
}

func TestARetryIsNotDecidedAgain(t *testing.T) {
	acrossARelease(t, "fewer tries", func(ctx context.Context, f *fleet, release int) string {
		return pay(ctx, f, mcptasks.Backoff{Tries: []int{1: 5, 2: 2}[release]}, 3)
	}, "by card", "try", "try", "try")
	acrossARelease(t, "more tries", func(ctx context.Context, f *fleet, release int) string {
		return pay(ctx, f, mcptasks.Backoff{Tries: []int{1: 2, 2: 5}[release]}, 3)
	}, "by invoice: the bank said no <nil>", "try", "try", "invoice")
	acrossARelease(t, "another timeout", func(ctx context.Context, f *fleet, release int) string {
		_, err := mcptasks.Retry(ctx, "slow", mcptasks.Backoff{Tries: 1, Timeout: time.Duration(release*release) * time.Second},
			func(ctx context.Context) (bool, error) { f.effects.add("try"); return true, linger(ctx, 2*time.Second) })
		return fmt.Sprint(errors.Is(err, context.DeadlineExceeded))
	}, "true", "try")

	for name, c := range map[string]struct {
		next mcptasks.Backoff
		want []string
	}{
		"a pause keeps its length, and its try follows": {mcptasks.Backoff{Tries: 1, First: time.Second}, []string{"try", "try", "invoice"}},
		"later tries go by the new release":             {mcptasks.Backoff{Tries: 9, First: time.Second}, []string{"try", "try", "try", "try"}},
	} {
		bubble(t, name, func(t *testing.T) {
			f := newFleet(t)
			with := func(b mcptasks.Backoff) handlerFunc {
				return func(ctx context.Context) (*mcp.CallToolResult, error) { return text("%s", pay(ctx, f, b, 4)) }
			}
			f.work = with(mcptasks.Backoff{Tries: 2, First: time.Minute})
			r := f.add()
			r.p.start("work", nil)
			pass(time.Second)
			f.work = with(c.next)
			f.redeploy(r)
			pass(55 * time.Second)
			assert.Len(t, f.effects.all(), 1)
			pass(time.Minute)
			assert.Equal(t, c.want, f.effects.all())
		})
	}
}

func TestARecoveredPanicIsReplayed(t *testing.T) {
	for name, c := range map[string]struct {
		value any
		want  string
	}{
		"a text":   {"out of ink", "string out of ink false"},
		"an error": {fmt.Errorf("printing: %w", errBank), "error printing: the bank said no true"},
		"a number": {7, "string 7 false"},
	} {
		acrossARelease(t, name, func(ctx context.Context, f *fleet, release int) (learned string) {
			defer func() {
				switch p := recover().(type) {
				case string:
					learned = fmt.Sprint("string ", p, " ", false)
				case error:
					learned = fmt.Sprint("error ", p, " ", errors.Is(p, errBank))
				default:
					return
				}
				_ = f.effect(ctx, "second")
			}()
			_, _ = mcptasks.Step(ctx, "first", func(context.Context) (bool, error) {
				if release == 1 {
					panic(c.value)
				}
				f.effects.add("first")
				return true, nil
			})
			return "no panic"
		}, c.want, "second")
	}
}

// A codedError has a method that rests on a field which JSON does not see.
type codedError struct{ code int }

func (e *codedError) Error() string { return "coded" }
func (e *codedError) Code() int     { return e.code }

func TestAnErrorAnswersTheSameInEveryAttempt(t *testing.T) {
	ours, theirs := errors.New("not found"), errors.New("not found")
	failing := func(ctx context.Context, err error) error {
		_, err = mcptasks.Step(ctx, "look", func(context.Context) (bool, error) { return false, err })
		return err
	}
	acrossARelease(t, "two sentinels with one text", func(ctx context.Context, _ *fleet, _ int) string {
		err := failing(ctx, fmt.Errorf("looking: %w", theirs))
		return fmt.Sprint(errors.Is(err, ours), errors.Is(err, theirs), errors.Is(err, ours))
	}, "false true false")
	acrossARelease(t, "an unexported field", func(ctx context.Context, _ *fleet, _ int) string {
		var status statusError
		return fmt.Sprint(errors.As(failing(ctx, statusError{402}), &status), status.status)
	}, "true 0")
	for name, ask := range map[string]func(error){
		"a method that would lose its field": func(err error) { errors.As(err, new(*codedError)) },
		"an interface":                       func(err error) { errors.As(err, new(interface{ Code() int })) },
	} {
		bubble(t, "or the first fails, and says why: "+name, func(t *testing.T) {
			f := newFleet(t)
			f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
				ask(failing(ctx, &codedError{5}))
				return unless(f.effect(ctx, "next"), "done")
			}
			r := f.add()
			assert.Regexp(t, `errors.As was used on the error of step "look", and .*inside the step`, r.p.outcome(r.p.start("work", nil)).str("error", "message"))
			assert.Empty(t, f.effects.all())
		})
	}
}

func TestAWaitIsNotDecidedAgain(t *testing.T) {
	acrossARelease(t, "a sleep's length", func(ctx context.Context, _ *fleet, release int) string {
		return fmt.Sprint(mcptasks.Sleep(ctx, "nap", time.Duration(release-1)*time.Hour+time.Second))
	}, "<nil>")
	acrossARelease(t, "a signal's timeout", func(ctx context.Context, _ *fleet, release int) string {
		_, err := mcptasks.Await[int](ctx, "go", time.Duration(release-1)*time.Hour+time.Second)
		return fmt.Sprint(errors.Is(err, mcptasks.ErrNoSignal))
	}, "true")
	acrossARelease(t, "a question's deadline", func(ctx context.Context, _ *fleet, release int) string {
		ctx, cancel := context.WithTimeout(ctx, time.Duration(release-1)*time.Hour+time.Second)
		defer cancel()
		_, err := mcptasks.Elicit(ctx, "age", ageForm)
		return fmt.Sprint(errors.Is(err, context.DeadlineExceeded))
	}, "true")
	bubble(t, "a signal that did not fit", func(t *testing.T) {
		f := newFleet(t)
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			_, err := mcptasks.Await[int](ctx, "go", time.Hour)
			return unless(linger(ctx, time.Minute), "%v", err != nil)
		}
		r := f.add()
		id := r.p.start("work", nil)
		require.NoError(t, r.tasks.Signal(t.Context(), id, "go", "seven"))
		pass(time.Second)
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			_, err := mcptasks.Await[string](ctx, "go", time.Hour)
			return text("%v", err != nil)
		}
		assert.Equal(t, "true", f.redeploy(r).p.outcome(id).text())
	})
	bubble(t, "a refusal to make the call a task", func(t *testing.T) {
		f := newFleet(t, mcptasks.OnDetach())
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			refused := mcptasks.Detach(ctx) != nil
			time.Sleep(time.Second)
			return unless(cmp.Or(mcptasks.Detach(ctx), linger(ctx, time.Minute)), "%v", refused)
		}
		var asked atomic.Bool
		r := f.add(mcptasks.WithAuthorize(func(context.Context, mcptasks.Operation, mcptasks.Task) error {
			if !asked.Swap(true) {
				return errBank
			}
			return nil
		}))
		id := r.p.start("work", nil)
		r = f.redeploy(r)
		pass(time.Minute)
		assert.Equal(t, "true", r.p.outcome(id).text())
	})
}

func TestNumbersReachAHandlerExact(t *testing.T) {
	const big = json.Number("9007199254740993")
	form := mcp.ElicitationParams{Message: "Which?", RequestedSchema: json.RawMessage(`{"type":"object","properties":{"n":{"type":"integer"}}}`)}
	for _, version := range bothEras {
		bubble(t, version, func(t *testing.T) {
			f := newFleet(t)
			f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
				answer, err := mcptasks.Elicit(ctx, "n", form)
				if err != nil {
					return nil, err
				}
				step, _ := mcptasks.Step(ctx, "n", func(context.Context) (any, error) { return big, nil })
				signal, err := mcptasks.Await[any](ctx, "go", time.Hour)
				f.effects.add(fmt.Sprint(answer.Content.(obj)["n"], " ", step, " ", signal))
				return unless(cmp.Or(err, linger(ctx, time.Minute)), "done")
			}
			r := f.add()
			p, answer := r.peer(version), obj{"action": "accept", "content": obj{"n": big}}
			id := p.start("work", nil)
			pass(0)
			if version == modern {
				require.Zero(t, p.update(id, obj{"n": answer}).code())
			} else {
				p.begin(t.Context(), "tasks/result", obj{"taskId": id})
				p.respond(p.next("elicitation/create"), "result", answer)
			}
			require.NoError(t, r.tasks.Signal(t.Context(), id, "go", big))
			pass(time.Second)
			f.redeploy(r)
			assert.Equal(t, slices.Repeat([]string{fmt.Sprint(big, " ", big, " ", big)}, 2), f.effects.all())
		})
	}
}

func TestAQuestionThatIsNoLongerAskedIsClosed(t *testing.T) {
	for name, next := range map[string]func(context.Context) error{
		"it works on": func(ctx context.Context) error { return linger(ctx, time.Hour) },
		"it waits":    func(ctx context.Context) error { return mcptasks.Sleep(ctx, "nap", time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			eachWayToWait(t, func(t *testing.T, f *fleet) {
				f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
					var asking sync.WaitGroup
					defer asking.Wait()
					asking.Go(func() { _, _ = mcptasks.Elicit(ctx, "age", ageForm) })
					_, err := mcptasks.Step(ctx, "busy", func(ctx context.Context) (bool, error) { return true, linger(ctx, time.Hour) })
					return nil, err
				}
				r := f.add()
				id := r.p.start("work", nil)
				pass(5 * time.Second)
				require.Len(t, r.task(id).InputRequests, 1)
				f.work = func(ctx context.Context) (*mcp.CallToolResult, error) { return unless(next(ctx), "done") }
				r = f.crash(r)
				pass(time.Minute + time.Second)
				assert.Equal(t, mcp.TaskStatusWorking, r.task(id).Status)
			})
		})
	}
}

func TestARetryThatBecomesAStepEndsAsItDid(t *testing.T) {
	acrossARelease(t, "it had succeeded at its third try", func(ctx context.Context, f *fleet, release int) string {
		if release == 1 {
			return pay(ctx, f, mcptasks.Backoff{}, 3)
		}
		if _, err := mcptasks.Step(ctx, "card", func(context.Context) (bool, error) { f.effects.add("try"); return true, nil }); err != nil {
			return fmt.Sprint("by invoice: ", err, f.effect(ctx, "invoice"))
		}
		return "by card"
	}, "by card", "try", "try", "try")
}

func TestAPanicThatEndsItsProcessIsNotReplayed(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		f := newFleet(t)
		var current atomic.Pointer[replica]
		f.work = func(ctx context.Context) (*mcp.CallToolResult, error) {
			defer func() {
				if recover() != nil { // as if on a goroutine where nobody does
					current.Load().cable.Cut(true)
					<-ctx.Done()
				}
			}()
			_, err := mcptasks.Step(ctx, "flaky", func(context.Context) (bool, error) {
				if f.effects.add("try"); len(f.effects.all()) == 1 {
					panic("once")
				}
				return true, nil
			})
			return unless(err, "done")
		}
		r := f.add()
		current.Store(&r)
		id := r.p.start("work", nil)
		pass(time.Second)
		assert.Equal(t, "done", f.crash(r).p.outcome(id).text())
	})
}
