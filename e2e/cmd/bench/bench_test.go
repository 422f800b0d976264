package main

import (
	"encoding/xml"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/e2e/internal/harness"
	"github.com/mcptasks/mcptasks/internal/pgtest"
)

// TestSmoke takes every measure at a scale too small for its figures to mean anything.
func TestSmoke(t *testing.T) {
	harness.Node(t, 20)
	bench, err := harness.Build("cmd/bench")
	require.NoError(t, err)
	chart := filepath.Join(t.TempDir(), "chart #1?.svg")

	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), bench, "-scale=0.001", "-chart", chart, "-postgres", pgtest.URL(t))
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, stderr.String())

	for _, row := range []string{
		"bare net/http", "mcp-go built-in", "TypeScript SDK", "mcp-go alone", "mcptasks, direct",
		"mcptasks, 10 MB", "mcptasks, SQLite", "mcptasks, PostgreSQL", "A finished task, 2025-11-25",
	} {
		assert.Regexp(t, `\| `+row+` \| [\d,]+ `, string(stdout))
	}
	assert.NotRegexp(t, `NaN|Inf`, string(stdout))

	data, err := os.ReadFile(chart)
	require.NoError(t, err)
	var svg struct {
		Labels []string `xml:"text"`
	}
	require.NoError(t, xml.Unmarshal(data, &svg))
	assert.Subset(t, svg.Labels, []string{"Server CPU per poll", "Live bytes per running task", "TypeScript SDK"})
}

func TestPairedRatioIgnoresDriftAndOutliers(t *testing.T) {
	a, b := &entry{}, &entry{}
	for round := range 100 {
		drift := float64(50 + round)
		a.cpuPerOp, b.cpuPerOp = append(a.cpuPerOp, 1.03*drift), append(b.cpuPerOp, drift)
	}
	a.cpuPerOp[7] *= 20
	median, margin := pairedRatio(a, b)
	assert.InDelta(t, 1.03, median, 1e-9)
	assert.InDelta(t, 0, margin, 1e-9)
}

func TestQuantile(t *testing.T) {
	for q, want := range map[float64]float64{-0.2: 1, 0.5: 3, 0.8: 4, 0.99: 5, 1.2: 5} {
		assert.Equal(t, want, quantile([]float64{5, 1, 4, 2, 3}, q), "q=%v", q)
	}
}
