package harness

import (
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// scenarios are the official suite's tasks scenarios, 44 checks in all. The
// counts are asserted because the suite exits with 0 when it skips.
var scenarios = []struct {
	name   string
	checks int
}{
	{"tasks-lifecycle", 9},
	{"tasks-capability-negotiation", 5},
	{"tasks-wire-fields", 4},
	{"tasks-request-state-removal", 3},
	{"tasks-mrtr-input", 4},
	{"tasks-request-headers", 5},
	{"tasks-dispatch-and-envelope", 9},
	{"tasks-required-task-error", 3},
	{"tasks-mrtr-composition", 2},
}

// Conformance runs the official conformance suite against the Streamable HTTP
// endpoint of a fixture without -auth, one subtest for each scenario, and
// returns when all are done. It needs Node 22; see Node.
func Conformance(t *testing.T, url string) {
	t.Helper()
	suite := filepath.Join(Node(t, 22), "node_modules", ".bin", "conformance")
	for _, scenario := range scenarios {
		t.Run(scenario.name, func(t *testing.T) {
			results := t.TempDir()
			_, err := output(exec.CommandContext(t.Context(), "node", suite, "server",
				"--url", url, "--scenario", scenario.name, "--timeout", "120000", "--output-dir", results))
			require.NoError(t, err)

			passed := 0
			for _, check := range readChecks(t, results) {
				switch check.Status {
				case "SUCCESS":
					passed++
				case "FAILURE", "WARNING":
					t.Errorf("%s: %s: %s", check.ID, check.Status, check.ErrorMessage)
				}
			}
			assert.Equal(t, scenario.checks, passed, "checks passed")
		})
	}
}

type check struct {
	ID           string `json:"id"`
	Status       string `json:"status"`
	ErrorMessage string `json:"errorMessage"`
}

func readChecks(t *testing.T, results string) []check {
	t.Helper()
	files, err := fs.Glob(os.DirFS(results), "*/checks.json")
	require.NoError(t, err)
	require.Len(t, files, 1)
	data, err := os.ReadFile(filepath.Join(results, files[0]))
	require.NoError(t, err)
	var checks []check
	require.NoError(t, json.Unmarshal(data, &checks))
	return checks
}
