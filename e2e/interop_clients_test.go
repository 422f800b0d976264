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
			runClientScript(t, 20, tt.script, tt.transport, tt.flags, tt.scenarios)
		})
	}
}

// TestOutsideLibraries runs two client libraries that applications use, in both eras.
func TestOutsideLibraries(t *testing.T) {
	tasks := []string{"completion", "structured", "question", "cancellation", "toolError", "protocolError", "repeatedCall"}
	for _, era := range []harness.Era{harness.Modern, harness.Legacy} {
		for _, tt := range []struct {
			script, transport, flags string
			scenarios                []string
		}{
			{"client-ext-tasks.js", "http", "-join", tasks},
			{"client-ext-tasks.js", "stdio", "-join", tasks},
			{"client-ai-sdk.js", "http", "", []string{"silentCall"}},
			{"client-ai-sdk.js", "http", "-fallback=200ms -auth", []string{"completion", "structured", "cancellation", "lostID"}},
			{"client-ai-sdk.js", "stdio", "-fallback=200ms", []string{"completion", "structured", "cancellation", "lostID"}},
		} {
			t.Run(tt.script+"/"+string(era)+"/"+tt.transport+tt.flags, func(t *testing.T) {
				t.Parallel()
				runClientScript(t, 22, tt.script+" "+string(era), tt.transport, tt.flags, tt.scenarios)
			})
		}
	}
}

func TestAgentsFollowAdviceThatIsAnError(t *testing.T) {
	t.Parallel()
	runClientScript(t, 22, "agents.js", "http", "-fallback=500ms", []string{"aiSDK", "langChain", "openAI"})
}

// runClientScript needs a major version of Node. The script may be followed by an era.
func runClientScript(t *testing.T, node int, script, transport, flags string, scenarios []string) {
	dir := harness.Node(t, node)
	script, era, _ := strings.Cut(script, " ")
	args := []string{script, strings.Join(scenarios, ","), transport}
	args = append(args, fixtureTarget(t, transport, strings.Fields(flags))...)

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "node", args...)
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = dir, &stderr, 10*time.Second
	cmd.Env = append(cmd.Environ(), "ERA="+era)
	stdout, err := cmd.Output()
	assert.NoError(t, err, stderr.String())
	assert.NotContains(t, stderr.String(), "DATA RACE") // a fixture on stdio is the script's child

	var outcomes map[string]string
	require.NoError(t, json.Unmarshal(stdout, &outcomes))
	for _, name := range scenarios {
		assert.Equal(t, "ok", outcomes[name], name)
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
