package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mcptasks/mcptasks/commands"
	"github.com/mcptasks/mcptasks/e2e/internal/harness"
	"github.com/mcptasks/mcptasks/mcptaskstest"
)

func TestRunTests(t *testing.T) {
	harness.Slow(t)
	commands.SetDir(t.TempDir())
	mcptaskstest.Run(t, func(t *testing.T, s *mcptaskstest.Server) {
		task := s.Call(runTests, map[string]any{"dir": "testdata/failing"})
		assert.Contains(t, task.Text(), "exit status 1")
		assert.Contains(t, task.Output(), "--- FAIL: TestSum")
	})
}
