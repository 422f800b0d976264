package e2e

import (
	"context"
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/e2e/internal/harness"
)

// TestOutsideClients runs the TypeScript SDK's clients against the fixture.
// The scenarios and their assertions are in the scripts under node/.
func TestOutsideClients(t *testing.T) {
	common := []string{"completion", "structured", "question", "cancellation", "toolError", "protocolError", "plainCall"}
	modern := slices.Concat(common, []string{"questionBeforeTask"})
	legacy := slices.Concat(common, []string{"list"})
	fallback := []string{"completion", "structured", "question", "cancellation", "toolError"}

	tests := []struct {
		script, transport, flags string
		scenarios                []string
	}{
		{"client-2026.js", "http", "", modern},
		{"client-2026.js", "http", "-direct", modern},
		{"client-2026.js", "stdio", "", modern},
		{"client-2025.js", "http", "", legacy},
		{"client-2025.js", "http", "-stateless", common}, // tasks without an owner are not listed
		{"client-2025.js", "sse", "", legacy},
		{"client-2025.js", "stdio", "", legacy},
		{"client-fallback.js", "http", "-fallback=100ms", fallback},
		{"client-fallback.js", "stdio", "-fallback=100ms", fallback},
	}
	for _, tt := range tests {
		t.Run(tt.script+"/"+tt.transport+tt.flags, func(t *testing.T) {
			t.Parallel()
			dir := harness.Node(t, 20)
			args := []string{tt.script, strings.Join(tt.scenarios, ","), tt.transport}
			args = append(args, fixtureTarget(t, tt.transport, strings.Fields(tt.flags))...)

			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			var stderr strings.Builder
			cmd := exec.CommandContext(ctx, "node", args...)
			cmd.Dir, cmd.Stderr, cmd.WaitDelay = dir, &stderr, 10*time.Second
			stdout, err := cmd.Output()
			assert.NoError(t, err, stderr.String())
			assert.NotContains(t, stderr.String(), "DATA RACE") // a fixture on stdio is the script's child

			var outcomes map[string]string
			require.NoError(t, json.Unmarshal(stdout, &outcomes))
			for _, name := range tt.scenarios {
				assert.Equal(t, "ok", outcomes[name], name)
			}
		})
	}
}

// fixtureTarget returns the arguments by which a script reaches a fixture.
func fixtureTarget(t *testing.T, transport string, flags []string) []string {
	switch transport {
	case "stdio":
		return append([]string{harness.FixturePath(t), "-stdio"}, flags...)
	case "sse":
		return []string{harness.Fixture(t, flags...).Base + "/sse"}
	default:
		return []string{harness.Fixture(t, flags...).URL}
	}
}
