package mcptasks_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mcptasks/mcptasks/mcptaskstest"
)

func TestExport(t *testing.T) {
	mcptaskstest.Run(t, func(t *testing.T, s *mcptaskstest.Server) {
		task := s.Call(export, map[string]any{"month": "May"})
		assert.Equal(t, "report.pdf", task.Text())
	})
}
