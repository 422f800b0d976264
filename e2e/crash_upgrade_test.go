package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/e2e/internal/harness"
)

func TestReleaseLeftRunningThroughAnUpgradeOfItsFile(t *testing.T) {
	site := newSite(t)
	flags := site.flags("-lease", siteLease.String())
	old := harness.ReleasedFixture(t, flags...)
	oldClient := harness.NewClient(old.URL)
	ended := site.call(oldClient, "steps", harness.Args{"n": 1})
	site.await(oldClient, ended, "completed")
	asking := site.call(oldClient, "steps", harness.Args{"n": 2, "approve": true})
	site.await(oldClient, asking, "input_required")

	_, client := site.start()
	_, err := oldClient.Call(site.context(), "steps", harness.Args{"n": 1})
	require.Error(t, err, "the old release must store nothing more")
	assert.Equal(t, "1 steps", site.await(client, ended, "completed").Result.Text())
	assert.Equal(t, "2 steps", site.approve(client, asking), "its task must be taken over while it still runs")
	assert.Equal(t, map[string][]int{ended: {1}, asking: {1, 2}}, site.effects())
	assert.Contains(t, old.Stderr(), "upgrade the program")
	old.Kill()

	again, err := harness.Launch(harness.ReleasedBinary(t), flags...)
	if err == nil {
		again.Kill()
	}
	assert.ErrorContains(t, err, "upgrade the program", "nor must it start again")
	site.checkFile()
}
