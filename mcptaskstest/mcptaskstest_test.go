package mcptaskstest_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/mcptaskstest"
)

// saying makes a handler of a function that returns some text.
func saying(f func(context.Context) (string, error)) server.ToolHandlerFunc {
	return func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		text, err := f(ctx)
		return mcp.NewToolResultText(text), err
	}
}

func echo(ctx context.Context, name string) (string, error) {
	return mcptasks.Step(ctx, name, func(context.Context) (string, error) { return name, nil })
}

func faultsOf(t *testing.T, f func(context.Context) (string, error)) string {
	return strings.Join(mcptaskstest.Faults(t, func(_ *testing.T, s *mcptaskstest.Server) { s.Call(saying(f), nil).Wait() }), "\n")
}

func TestARaceIsCaught(t *testing.T) {
	for _, mirrors := range [][]string{{"near", "faraway"}, {"faraway", "near"}} {
		faults := faultsOf(t, func(ctx context.Context) (string, error) {
			done := make(chan string, 2)
			for _, mirror := range mirrors {
				go func() {
					_, _ = mcptasks.Step(ctx, "fetch from "+mirror, fetchFrom(mirror))
					done <- mirror
				}()
			}
			winner := <-done
			<-done
			return echo(ctx, "pay "+winner)
		})
		assert.Contains(t, faults, `with a crash after step "pay near"`)
		assert.Contains(t, faults, `step "pay faraway" ran, which it did not before`)
	}
}

func TestARaceInsideAStepPasses(t *testing.T) {
	mcptaskstest.RunWithCrashes(t, func(t *testing.T, s *mcptaskstest.Server) {
		task := s.Call(saying(func(ctx context.Context) (string, error) {
			winner, err := fastest(ctx, "faraway", "near")
			if err != nil {
				return "", err
			}
			return echo(ctx, "pay "+winner)
		}), nil)
		assert.Equal(t, "pay near", task.Text())
	})
}

func TestABranchOnTheClockIsCaught(t *testing.T) {
	shift := func(now time.Time) string {
		if now.UTC().Hour() < 6 {
			return "page the night shift"
		}
		return "page the day shift"
	}
	t.Run("with no wait", func(t *testing.T) {
		faults := faultsOf(t, func(ctx context.Context) (string, error) { return echo(ctx, shift(time.Now())) })
		assert.Contains(t, faults, `with a crash after step "page the night shift", and a replay`)
		assert.Contains(t, faults, `step "page the day shift" ran, which it did not before`)
	})
	t.Run("before a sleep", func(t *testing.T) {
		faults := faultsOf(t, func(ctx context.Context) (string, error) {
			_, err := echo(ctx, shift(time.Now()))
			return "paged", errors.Join(err, mcptasks.Sleep(ctx, "rest", 8*time.Hour))
		})
		assert.Contains(t, faults, "with a crash after the wait for sleep \"rest\" ended:\nstep \"page the day shift\" ran")
		assert.NotContains(t, faults, "began")
	})
	t.Run("unless the time is a step", func(t *testing.T) {
		assert.Empty(t, faultsOf(t, func(ctx context.Context) (string, error) {
			now, err := mcptasks.Step(ctx, "now", func(context.Context) (time.Time, error) { return time.Now(), nil })
			if err != nil {
				return "", err
			}
			return echo(ctx, shift(now))
		}))
	})
}

func TestAnEffectOutsideAStepIsCaught(t *testing.T) {
	faults := mcptaskstest.Faults(t, func(_ *testing.T, s *mcptaskstest.Server) {
		var jobs atomic.Int32
		s.Call(saying(func(ctx context.Context) (string, error) {
			job := fmt.Sprint("job ", jobs.Add(1))
			_, err := echo(ctx, "announce")
			return job, err
		}), nil).Wait()
	})
	require.Len(t, faults, 2)
	assert.Regexp(t, `(?s)after step "announce":.the outcome is .*job 2.*, and was .*job 1`, faults[1])
}

func TestEachPlaceHasOneCrash(t *testing.T) {
	var attempts []int32
	mcptaskstest.RunWithCrashes(t, func(t *testing.T, s *mcptaskstest.Server) {
		var entered, tries atomic.Int32
		task := s.Call(saying(func(ctx context.Context) (string, error) {
			entered.Add(1)
			id, err := mcptasks.Retry(ctx, "submit", mcptasks.Backoff{}, func(ctx context.Context) (string, error) {
				if tries.Add(1) == 1 {
					return "", errors.New("busy")
				}
				return fmt.Sprint(mcptasks.TaskID(ctx), rand.Int64()), nil
			})
			for i := 0; i < 2 && err == nil; i++ {
				_, err = mcptasks.Elicit(ctx, "sure", mcp.ElicitationParams{Message: "Sure?", RequestedSchema: json.RawMessage(`{"type":"object"}`)})
			}
			return id, err
		}), nil)
		task.Answer("sure", nil)
		task.Answer("sure", nil)
		assert.Contains(t, task.Text(), task.Get().ID)
		assert.EqualValues(t, 2, tries.Load())
		attempts = append(attempts, entered.Load())
	})
	// Two runs have no crash. Then come the failure, the success, and both ends of three waits.
	assert.Equal(t, []int32{1, 1, 2, 2, 2, 2, 2, 2, 2, 2}, attempts)
}

func TestALongToolHasFiftyCrashesSpreadEvenly(t *testing.T) {
	var resumedAt []int32
	mcptaskstest.RunWithCrashes(t, func(t *testing.T, s *mcptaskstest.Server) {
		var done atomic.Int32
		s.Call(saying(func(ctx context.Context) (_ string, err error) {
			if n := done.Load(); n > 0 && !strings.Contains(t.Name(), "replayed") {
				resumedAt = append(resumedAt, n)
			}
			for i := 0; i < 148 && err == nil; i++ {
				_, err = mcptasks.Step(ctx, fmt.Sprint("item ", i), func(context.Context) (int32, error) { return done.Add(1), nil })
			}
			return "done", err
		}), nil).Wait()
	})
	var want []int32
	for n := int32(1); n <= 148; n += 3 {
		want = append(want, n)
	}
	assert.Equal(t, want, resumedAt)
}

func TestOtherEndings(t *testing.T) {
	mcptaskstest.RunWithCrashes(t, func(t *testing.T, s *mcptaskstest.Server) {
		declined := s.Call(deploy, nil)
		declined.Reply("confirm", mcp.InputResponse{Elicitation: &mcp.ElicitationResult{
			ElicitationResponse: mcp.ElicitationResponse{Action: mcp.ElicitationResponseActionDecline},
		}})
		assert.Equal(t, "not confirmed", declined.Text())

		var aborted atomic.Value
		cancelled := s.Call(deploy, nil, mcptasks.OnEnd(func(_ context.Context, _ mcptasks.Task, steps map[string]json.RawMessage) error {
			aborted.Store(string(steps["submit"]))
			return nil
		}))
		cancelled.Answer("confirm", nil)
		cancelled.Cancel()
		assert.Equal(t, mcp.TaskStatusCancelled, cancelled.Wait().Status)
		cancelled.Skip(time.Second)
		assert.Equal(t, `"build-1"`, aborted.Load())

		began, neverBuilt := time.Now(), s.Call(deploy, nil)
		neverBuilt.Answer("confirm", nil)
		assert.Equal(t, mcp.TaskStatusFailed, neverBuilt.Wait().Status)
		assert.Equal(t, time.Hour, time.Since(began))
	})
}

func TestManagerOptionsApply(t *testing.T) {
	mcptaskstest.Run(t, func(t *testing.T, s *mcptaskstest.Server) {
		task := s.Call(deploy, nil)
		task.Skip(4 * time.Minute)
		assert.Contains(t, task.Get().InputRequests, "confirm")
		task.Skip(time.Minute)
		assert.Equal(t, mcp.TaskStatusFailed, task.Get().Status)
	}, mcptasks.WithLimits(mcptasks.Limits{InputWait: 5 * time.Minute}))
}
