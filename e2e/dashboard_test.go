package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/e2e/internal/harness"
)

const (
	rowIDs      = `[...document.querySelectorAll("tr[id^=task-]")].map(row => row.id.slice(5))`
	shownID     = `document.querySelector(".id").innerText`
	lastRefresh = `document.querySelector("main").dataset.read`
)

// startAs calls a tool of a fixture that runs with -auth, and returns the task's ID.
func startAs(t *testing.T, p *harness.Process, owner, tool string, args harness.Args) string {
	t.Helper()
	task, err := harness.NewClient(p.URL, harness.WithBearer(owner)).Call(t.Context(), tool, args)
	require.NoError(t, err)
	return task.ID
}

func statusOf(t *testing.T, p *harness.Process, owner, id string) (string, error) {
	task, err := harness.NewClient(p.URL, harness.WithBearer(owner)).Get(t.Context(), id)
	return task.Status, err
}

// TestDashboard has one browser for each store, since that is slow to start.
func TestDashboard(t *testing.T) {
	t.Parallel()
	for name, newStore := range map[string]func(*testing.T) string{
		"sqlite":   func(t *testing.T) string { return "sqlite:" + filepath.Join(t.TempDir(), "tasks.db") },
		"postgres": func(t *testing.T) string { return newPostgresDatabase(t) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b, store := harness.NewBrowser(t), newStore(t)
			onCall(t, b, store)
			for _, part := range []func(*opsSite){repeating, searching, atPhoneWidth, reading} {
				part(newOpsSite(t, b, store))
			}
		})
	}
}

// onCall plays the engineer on call, with the mouse and the keyboard.
func onCall(t *testing.T, b *harness.Browser, store string) {
	effects := filepath.Join(t.TempDir(), "effects")
	p := harness.Fixture(t, "-auth", "-store", store, "-effects", effects)
	defer p.Kill()
	require.NoError(t, os.WriteFile(effects+".down", nil, 0o600))
	const tenant = "acme-tenant"
	stuck := startAs(t, p, tenant, "steps", harness.Args{"seconds": 3600})
	failed := startAs(t, p, tenant, "gated", nil)
	refused := startAs(t, p, tenant, "failing_job", nil)
	startAs(t, p, tenant, "flaky", nil)
	othersFailure := startAs(t, p, "globex", "gated", nil)
	waiting := startAs(t, p, "globex", "await_signal", nil)

	t.Log("Why is a task stuck?")
	b.Open(p.Base + "/admin/tasks")
	b.Follow(stuck[:8])
	b.See(`unning step "step 1" since`)
	b.See(fmt.Sprintf(":%d", p.PID()))

	t.Log("What else of that tenant has failed?")
	b.Follow(tenant)
	b.Point("header") // on a row it would hold the list still
	b.TabTo("[name=stage]")
	b.Press("ArrowDown")
	b.Press("ArrowDown")
	b.TabTo("#filters button")
	b.Submit()
	b.Until(fmt.Sprintf(`%s == "%s,%s"`, rowIDs, refused, failed))
	assert.Contains(t, b.Eval("location"), "stage=failures&tool=&owner="+tenant)

	t.Log("The service is back, so rerun one.")
	b.Follow(failed[:8])
	b.See("the service is down")
	require.NoError(t, os.Remove(effects+".down"))
	b.Follow("Rerun…")
	b.Follow("Rerun the task")
	b.See("through")
	again := b.Eval(shownID)

	t.Log("Going back, and sending that again, leads to the same rerun.")
	b.Back()
	b.TabTo("main :is(button, .empty a)")
	b.Submit()
	assert.Equal(t, again, b.Eval(shownID))
	b.Follow(failed)
	b.Follow(again)
	done, err := os.ReadFile(effects)
	require.NoError(t, err)
	assert.Equal(t, 1, strings.Count(string(done), again+" 2\n"))
	assert.NotContains(t, string(done), again+" 1\n", "a finished step is reused")

	t.Log("Delete the tenant.")
	b.Follow(tenant)
	b.Follow("Delete this owner’s tasks…")
	b.See("This removes 5 tasks")
	b.TabTo("[name=confirm]")
	b.Type(tenant)
	b.Submit()
	b.See("Deleted 5 tasks")
	b.Follow("Go to the list")
	assert.Equal(t, waiting+","+othersFailure, b.Eval(rowIDs))
	for _, id := range []string{stuck, failed, again} {
		_, err := statusOf(t, p, tenant, id)
		assert.ErrorContains(t, err, "task not found")
	}

	t.Log("Find another task by its ID, and signal it, by keyboard at a phone's width.")
	b.Screen(360, 740, "dark")
	fits := func() {
		assert.Equal(t, "true", b.Eval("document.documentElement.scrollWidth <= innerWidth"), b.Eval("location"))
	}
	fits()
	b.Press("/")
	b.Type(`"` + waiting[:8] + `" `)
	b.Submit()
	fits()
	assert.Equal(t, "rgb(14, 17, 22)", b.Eval("getComputedStyle(document.body).backgroundColor"))
	b.TabTo("#signal")
	b.Submit()
	b.TabTo("[name=value]")
	b.Type(`"<b>go on</b>"`)
	b.TabTo("main button")
	b.Submit()
	b.See("go on")
	status, err := statusOf(t, p, "globex", waiting)
	require.NoError(t, err)
	assert.Equal(t, "completed", status)
	b.Follow("Overview")
	fits()

	response, err := http.Get(p.Base + "/metrics")
	require.NoError(t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Regexp(t, `mcptasks_task_ended_total{error_type="failed",gen_ai_tool_name="gated",.*} 2\n`, string(metrics))
	assert.Regexp(t, `mcp_server_operation_duration_seconds_count{gen_ai_operation_name="execute_tool",gen_ai_tool_name="gated",mcp_method_name="tools/call",.*} 2\n`, string(metrics))
	assert.NotRegexp(t, tenant+"|globex|"+stuck, string(metrics))
}
