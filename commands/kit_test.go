//go:build unix

package commands_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/commands"
	"github.com/mcptasks/mcptasks/mcptaskstest"
)

func TestTheKitCrashesAroundCommands(t *testing.T) {
	t.Parallel()
	mcptaskstest.RunWithCrashes(t, func(t *testing.T, s *mcptaskstest.Server) {
		dir := newScratch(t)
		task := s.Call(saying(func(ctx context.Context) (commands.Status, error) {
			var beside sync.WaitGroup
			var err error
			beside.Go(func() { // so that a crash comes while the other runs
				if _, err = commands.Run(ctx, "quick", dir.sh(`await slow`)); err == nil {
					err = mcptasks.Sleep(ctx, "rest", 10*time.Millisecond)
				}
				if err == nil {
					dir.touch("rested")
				}
			})
			status, failure := commands.Run(ctx, "slow", dir.sh(`echo one; touch slow; await rested; echo two; exit 2`))
			beside.Wait()
			return status, errors.Join(err, failure)
		}), nil)
		assert.Equal(t, "exit status 2", task.Text())
		assert.Equal(t, "one\ntwo\n", task.Output())
		assert.Len(t, dir.starts(), 2)
	})
}

func TestTheKitCancelsACommand(t *testing.T) {
	t.Parallel()
	for _, script := range []string{`stay sleep 300; echo ready; wait`, `yes ready`} {
		mcptaskstest.RunWithCrashes(t, func(t *testing.T, s *mcptaskstest.Server) {
			dir := newScratch(t)
			task := s.Call(dir.running(script), nil)
			task.WaitForOutput("ready")
			task.Cancel()
			assert.Equal(t, mcp.TaskStatusCancelled, task.Get().Status)
			assert.Empty(t, dir.living())
			assert.Empty(t, filesOf(task.Get().ID))
		})
	}
}

func TestTheKitSkipsToATimeout(t *testing.T) {
	t.Parallel()
	mcptaskstest.Run(t, func(t *testing.T, s *mcptaskstest.Server) {
		dir := newScratch(t)
		bounded := s.Call(saying(func(ctx context.Context) (commands.Status, error) {
			ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
			defer cancel()
			return commands.Run(ctx, "job", dir.sh(`exec sleep 3000`))
		}), nil)
		endless := s.Call(dir.running(`exec sleep 3000`), nil)
		bounded.Skip(time.Hour)
		assert.Contains(t, bounded.Text(), "deadline exceeded")
		assert.Contains(t, endless.Get().Message, "run time")
		assert.Empty(t, dir.living())
	}, mcptasks.WithLimits(mcptasks.Limits{RunTime: 30 * time.Minute}))
}

func TestTheKitEndsWhatATestLeavesRunning(t *testing.T) {
	t.Parallel()
	dir := newScratch(t)
	var id string
	mcptaskstest.Run(t, func(_ *testing.T, s *mcptaskstest.Server) {
		task := s.Call(dir.running(`stay sleep 300; echo ready; wait`), nil)
		task.WaitForOutput("ready")
		id = task.Get().ID
	})
	assert.Len(t, dir.starts(), 1)
	assert.Empty(t, dir.living())
	assert.Empty(t, filesOf(id))
}
