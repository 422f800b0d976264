package e2e

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/e2e/internal/harness"
)

const (
	siteLease    = 500 * time.Millisecond
	sitePatience = time.Minute
)

// A site is a SQLite file and an effects file, which outlive the servers on them.
type site struct {
	testing.TB
	db, effectsFile string
}

func newSite(t testing.TB) site {
	dir := t.TempDir()
	return site{t, filepath.Join(dir, "tasks.db"), filepath.Join(dir, "effects")}
}

func (s site) flags(more ...string) []string {
	return append([]string{"-store", "sqlite:" + s.db, "-effects", s.effectsFile}, more...)
}

// start launches a fixture with a short lease.
func (s site) start() (*harness.Process, *harness.Client) {
	s.Helper()
	server := harness.Fixture(s, s.flags("-lease", siteLease.String())...)
	return server, harness.NewClient(server.URL)
}

func (s site) context() context.Context {
	ctx, cancel := context.WithTimeout(s.Context(), sitePatience)
	s.Cleanup(cancel)
	return ctx
}

func (s site) until(what string, done func() bool) {
	s.Helper()
	for deadline := time.Now().Add(sitePatience); !done(); time.Sleep(5 * time.Millisecond) {
		require.True(s, time.Now().Before(deadline), "still waiting until %s", what)
	}
}

func (s site) call(client *harness.Client, tool string, args harness.Args) string {
	s.Helper()
	task, err := client.Call(s.context(), tool, args)
	require.NoError(s, err)
	return task.ID
}

func (s site) await(client *harness.Client, id, status string) harness.Task {
	s.Helper()
	task, err := client.Await(s.context(), id)
	require.NoError(s, err)
	require.Equal(s, status, task.Status, task.StatusMessage)
	return task
}

// effects returns the steps that each task has carried out, in order.
func (s site) effects() map[string][]int {
	s.Helper()
	effects := map[string][]int{}
	for line := range strings.Lines(string(s.read(s.effectsFile))) {
		var id string
		var step int
		_, err := fmt.Sscan(line, &id, &step)
		require.NoError(s, err, "%q", line)
		effects[id] = append(effects[id], step)
	}
	return effects
}

// read returns nothing for a file that is missing.
func (s site) read(path string) []byte {
	s.Helper()
	data, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		require.NoError(s, err)
	}
	return data
}

// stepsAtKill counts the steps that a task had recorded and those it had carried out.
type stepsAtKill struct{ recorded, effects int }

// stepsAtKill looks at the unfinished tasks of a dead server. It opens a copy, so
// that recovering the file is left to the next server.
func (s site) stepsAtKill() map[string]stepsAtKill {
	s.Helper()
	for _, suffix := range []string{"", "-wal"} {
		require.NoError(s, os.WriteFile(s.db+".copy"+suffix, s.read(s.db+suffix), 0o600))
	}
	store := openSQLite(s, s.db+".copy")
	defer store.Close()
	tasks, effects, found := mcptasks.New(mcptasks.WithStore(store)), s.effects(), map[string]stepsAtKill{}
	for _, status := range []mcp.TaskStatus{mcp.TaskStatusWorking, mcp.TaskStatusInputRequired} {
		for task, err := range tasks.List(s.Context(), mcptasks.Filter{Tool: "steps", Status: status}) {
			require.NoError(s, err)
			steps, err := tasks.Steps(s.Context(), task.ID)
			require.NoError(s, err)
			found[task.ID] = stepsAtKill{len(steps), len(effects[task.ID])}
		}
	}
	return found
}

// checkFile has SQLite check the file, and checks that the totals and the secrets agree with the tasks.
func (s site) checkFile() {
	s.Helper()
	db, err := sql.Open("sqlite", s.db+"?_busy_timeout=10000")
	require.NoError(s, err)
	defer db.Close()
	var verdict string
	var counted, unfinished, miscounted, strays int
	require.NoError(s, db.QueryRow(`SELECT (SELECT integrity_check FROM pragma_integrity_check),
		(SELECT coalesce(sum(unfinished), 0) FROM owners WHERE owner = '*'),
		(SELECT count(*) FROM tasks WHERE phase <> 'ended'),
		(SELECT count(*) FROM (SELECT namespace, tool, stage, count(*) FROM tasks GROUP BY 1, 2, 3 EXCEPT SELECT * FROM counts)),
		(SELECT count(*) FROM secrets WHERE NOT free) - (SELECT count(slot) FROM tasks)`).Scan(&verdict, &counted, &unfinished, &miscounted, &strays))
	assert.Equal(s, "ok", verdict)
	assert.Equal(s, unfinished, counted)
	assert.Zero(s, miscounted, "counts of stages")
	assert.Zero(s, strays, "secrets without a task")
}

// yesToAll returns a yes to each of a task's questions, and their keys.
func yesToAll(task harness.Task) (answers map[string]harness.Answer, keys string) {
	answers = map[string]harness.Answer{}
	for key := range task.InputRequests {
		answers[key] = harness.Accept(harness.Args{"confirm": true})
	}
	return answers, strings.Join(slices.Sorted(maps.Keys(answers)), " ")
}

// approve answers a task's question, and returns the task's result.
func (s site) approve(client *harness.Client, id string) string {
	s.Helper()
	answers, _ := yesToAll(s.await(client, id, "input_required"))
	require.NoError(s, client.Update(s.context(), id, answers))
	return s.await(client, id, "completed").Result.Text()
}
