package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/e2e/internal/harness"
)

// These test what a host without tasks meets when its server's process is signalled.

// callWithoutTasks makes a plain call in a new session, and returns its text.
func (s site) callWithoutTasks(server *harness.Process, tool string, args harness.Args) (string, error) {
	client, ctx := harness.NewClient(server.URL, harness.WithEra(harness.Legacy), harness.WithBearer("ann.x")), s.context()
	if err := client.Initialize(ctx); err != nil {
		return "", err
	}
	var result harness.Result
	err := client.Do(ctx, "tools/call", harness.Params{Name: tool, Arguments: args}, &result)
	return result.Text(), err
}

func (s site) advised(text string) (args harness.Args) {
	s.Helper()
	require.NoError(s, json.Unmarshal([]byte(regexp.MustCompile(`\{[^{}]*\}`).FindString(text)), &args), text)
	return args
}

// untilSteps waits until the only task with steps has carried out n, and returns its ID.
func (s site) untilSteps(n int) (id string) {
	s.Helper()
	s.until("the steps are done", func() bool {
		for task, steps := range s.effects() {
			id = task
			return len(steps) >= n
		}
		return false
	})
	return id
}

var fiveSteps = harness.Args{"n": 5, "seconds": 0.3}

func TestKillInTheFirstWaitLosesNothing(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	flags := site.flags("-fallback", "25s", "-auth", "-lease", siteLease.String())
	server := harness.Fixture(t, flags...)
	go site.callWithoutTasks(server, "steps", fiveSteps) //nolint:errcheck // the server dies
	id := site.untilSteps(2)
	server.Kill()

	server = harness.Fixture(t, flags...)
	listed, err := site.callWithoutTasks(server, "wait_for_task", harness.Args{})
	require.NoError(t, err)
	assert.Contains(t, listed, id)
	result, err := site.callWithoutTasks(server, "wait_for_task", harness.Args{"taskId": id})
	require.NoError(t, err)
	assert.Equal(t, "5 steps", result)
	assert.Equal(t, []int{1, 2}, site.effects()[id][:2])
	assert.NotContains(t, site.effects()[id][2:], 1, "only the step in flight may run twice")
}

func TestSIGTERMInTheFirstWaitGivesTheID(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	flags := site.flags("-fallback", "25s")
	server := harness.Fixture(t, flags...)
	var advice string
	var call sync.WaitGroup
	call.Go(func() {
		var err error
		advice, err = site.callWithoutTasks(server, "steps", fiveSteps)
		assert.NoError(t, err)
	})
	id := site.untilSteps(2)
	require.NoError(t, server.Terminate())
	call.Wait()

	result, err := site.callWithoutTasks(harness.Fixture(t, flags...), "wait_for_task", site.advised(advice))
	require.NoError(t, err)
	assert.Equal(t, "5 steps", result)
	assert.Equal(t, []int{1, 2, 3, 4, 5}, site.effects()[id])
}

func TestRacingCallsJoinAcrossProcesses(t *testing.T) {
	for name, store := range map[string]func(site) []string{
		"SQLite":     func(s site) []string { return s.flags() },
		"PostgreSQL": func(s site) []string { return s.flags("-store", newPostgresDatabase(s)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site := newSite(t)
			flags := append(store(site), "-join", "-auth")
			servers := []*harness.Process{harness.Fixture(t, flags...), harness.Fixture(t, flags...)}
			race := func(args harness.Args, want string) {
				var calls sync.WaitGroup
				for i := range 12 {
					calls.Go(func() {
						result, err := site.callWithoutTasks(servers[i%2], "steps", args)
						assert.NoError(t, err)
						assert.Equal(t, want, result)
					})
				}
				calls.Wait()
			}
			for round := 1; round <= 2; round++ { // once the result has been given, the call runs anew
				race(harness.Args{"n": 2, "seconds": 1}, "2 steps")
				assert.Len(t, site.effects(), round)
			}

			client, long := harness.NewClient(servers[0].URL, harness.WithBearer("ann.x")), harness.Args{"seconds": 600}
			cancelled := site.call(client, "slow_compute", long)
			require.NoError(t, client.Cancel(site.context(), cancelled))
			assert.NotEqual(t, cancelled, site.call(client, "slow_compute", long), "its key is freed")
		})
	}
}

func TestStdioServerRecordsItsTasksBeforeItIsKilled(t *testing.T) {
	signal := func(cmd *exec.Cmd, signal syscall.Signal) { _ = cmd.Process.Signal(signal) }
	for name, stop := range map[string]func(cmd *exec.Cmd, in, out io.Closer){
		"SIGINT and then SIGTERM": func(cmd *exec.Cmd, _, _ io.Closer) {
			signal(cmd, syscall.SIGINT)
			time.Sleep(100 * time.Millisecond)
			signal(cmd, syscall.SIGTERM)
		},
		"SIGTERM alone": func(cmd *exec.Cmd, _, _ io.Closer) { signal(cmd, syscall.SIGTERM) },
		"closed streams and then SIGTERM": func(cmd *exec.Cmd, in, out io.Closer) {
			_, _ = out.Close(), in.Close()
			time.Sleep(500 * time.Millisecond)
			signal(cmd, syscall.SIGTERM)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site := newSite(t)
			cmd := exec.CommandContext(site.context(), harness.FixturePath(t), site.flags("-stdio", "-fallback", "25s")...)
			in, _ := cmd.StdinPipe()
			out, _ := cmd.StdoutPipe()
			var stderr strings.Builder
			cmd.Stderr = &stderr
			require.NoError(t, cmd.Start())
			const request = `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":%s%s}}` + "\n"
			fmt.Fprintf(in, request, 1, "slow_compute", `{"seconds":600}`, `,"task":{}`)
			require.True(t, bufio.NewScanner(out).Scan())
			fmt.Fprintf(in, request, 2, "steps", `{"n":1000,"seconds":0.1}`, "")
			resumable := site.untilSteps(1)

			stop(cmd, in, out)
			require.NoError(t, cmd.Wait(), stderr.String())
			assert.Contains(t, stderr.String(), "context canceled", "Shutdown was hurried, and did not wait out its deadline")

			store := openSQLite(t, site.db)
			defer store.Close()
			records, err := store.Find(t.Context(), driver.Query{Limit: 3})
			require.NoError(t, err)
			require.Len(t, records, 2)
			assert.Equal(t, mcp.TaskStatusFailed, records[0].Status)
			assert.Equal(t, resumable, records[1].ID)
			assert.Equal(t, driver.PhaseQueued, records[1].Phase)
		})
	}
}

func TestDatabaseKeepsAResultForAWeek(t *testing.T) {
	fixture := harness.Fixture(t, "-store", "sqlite:"+filepath.Join(t.TempDir(), "tasks.db"))
	c := harness.NewClient(fixture.URL)
	task, err := c.Call(t.Context(), "slow_compute", harness.Args{"seconds": 0})
	require.NoError(t, err)
	_, err = c.Await(t.Context(), task.ID)
	require.NoError(t, err)
	var ended struct{ TTLMs int64 }
	require.NoError(t, c.Do(t.Context(), "tasks/get", harness.Params{TaskID: task.ID}, &ended))
	assert.InDelta(t, 7*24*time.Hour, time.Duration(ended.TTLMs)*time.Millisecond, float64(time.Minute))
}
