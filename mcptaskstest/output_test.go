package mcptaskstest_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/mcptaskstest"
)

func TestOutputIsAllThatHasBeenWrittenSoFar(t *testing.T) {
	mcptaskstest.RunWithCrashes(t, func(t *testing.T, s *mcptaskstest.Server) {
		task := s.Call(saying(func(ctx context.Context) (string, error) {
			for _, line := range []string{"one", "two", "three"} {
				fmt.Fprintln(mcptasks.Output(ctx), line)
				if err := mcptasks.Sleep(ctx, "rest", time.Minute); err != nil {
					return "", err
				}
			}
			fmt.Fprintln(mcptasks.Output(ctx), "unrecorded")
			<-ctx.Done()
			return "", nil
		}), nil)
		assert.Equal(t, "one\n", task.Output())
		task.WaitForOutput("two")
		assert.Equal(t, "one\ntwo\n", task.Output())
		task.Skip(2 * time.Minute)
		assert.Equal(t, "one\ntwo\nthree\nunrecorded\n", task.Output())
	})
}
