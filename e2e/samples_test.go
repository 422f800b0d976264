package e2e

import (
	"database/sql"
	"encoding/hex"
	"errors"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/commands"
	"github.com/mcptasks/mcptasks/e2e/internal/harness"
	"github.com/mcptasks/mcptasks/internal/pgtest"
)

var newSample = flag.String("write-sample", "", "write today's formats to testdata/`NAME`.db and .sql, such as v3")

const sampleKey = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"

// sampleFlags let a sample's tasks last for ever.
func sampleFlags(more ...string) []string {
	const never = "1000000h"
	return append([]string{"-retention", never, "-max-run", never, "-input-timeout", never, "-park", "10ms", "-join", "-concurrency", "1"}, more...)
}

var sampleAsking = harness.Args{"n": 2, "approve": true}

// TestWriteSamples stores what the samples in sqlite and postgres lack: parked, joined,
// limited and encrypted tasks, failures, signals, a history, and an end function that is owed.
func TestWriteSamples(t *testing.T) {
	if *newSample == "" {
		t.Skip("needs -write-sample")
	}
	server := pgtest.Start(t)
	onEachDatabase(t, func(t *testing.T, d deployment) {
		if d.postgres() {
			d.store = server.URL
		}
		require.NoError(t, os.WriteFile(d.effectsFile+".down", nil, 0o600))
		r, operator := d.today(sampleFlags()...), d.operator()
		d.await(r.Client, d.call(r.Client, "flaky", harness.Args{"failures": 1}), "completed")
		d.await(r.Client, d.call(r.Client, "gated", nil), "failed")
		d.reach(operator, d.call(r.Client, "nap", harness.Args{"seconds": 1e9}), "parked")
		d.reach(operator, d.call(r.Client, "steps", sampleAsking), "parked")
		external, signalled := d.call(r.Client, "external", nil), d.call(r.Client, "await_signal", nil)
		d.reach(operator, external, "parked")
		d.reach(operator, signalled, "parked")
		require.NoError(t, r.Cancel(d.context(), external))
		d.reach(operator, external, "tries so far: 1")
		require.NoError(t, r.Terminate())

		writeOutputSample(d)

		front := d.today(sampleFlags("-no-work", "-key", sampleKey)...)
		d.call(front.Client, "steps", harness.Args{"n": 3})
		require.NoError(t, operator.SignalOnce(t.Context(), signalled, "go", "delivery", "é"))
		require.NoError(t, front.Terminate())

		path := filepath.Join("testdata", *newSample)
		if !d.postgres() {
			db, err := sql.Open("sqlite", d.db)
			require.NoError(t, err)
			_, err = db.Exec("VACUUM INTO ?", path+".db")
			require.NoError(t, errors.Join(err, db.Close()))
			return
		}
		require.NoFileExists(t, path+".sql")
		dump, err := server.Command("pg_dump", "--column-inserts", "--no-owner", "--no-privileges", server.URL).Output()
		require.NoError(t, err)
		dump = regexp.MustCompile(`(?m)^(\\.*|--.*|)\n`).ReplaceAll(dump, nil) // psql's own commands, and padding
		require.NoError(t, os.WriteFile(path+".sql", dump, 0o644))
	})
}

func asBob(r replica) *harness.Client { return harness.NewClient(r.URL, harness.WithBearer("bob.x")) }

// writeOutputSample adds what the samples have from v3 on: encrypted output, a rerun, and a command that has started.
func writeOutputSample(d deployment) {
	r := d.today(sampleFlags("-key", sampleKey, "-shell", d.TempDir())...)
	bob := asBob(r)
	d.await(bob, d.call(bob, "chatter", harness.Args{"lines": 2}), "completed")
	failed := d.call(bob, "gated", nil)
	d.await(bob, failed, "failed")
	d.await(bob, d.admin(r, "rerun?id="+failed, ""), "failed")
	command := d.call(bob, "shell", harness.Args{"command": "echo é; sleep 10"})
	operator := sampleOperator(d)
	d.until("the command has printed", func() bool { return outputOf(d, operator, command) != "" })
	require.NoError(d, r.Terminate())
}

func checkOutputSample(d deployment) {
	operator, ids := sampleOperator(d), map[string][]string{}
	for task, err := range operator.List(d.Context(), mcptasks.Filter{Owner: "bob"}) {
		require.NoError(d, err)
		ids[task.Tool] = append(ids[task.Tool], task.ID)
	}
	require.Len(d, ids["gated"], 2)
	again, err := operator.Rerun(d.Context(), ids["gated"][0])
	require.NoError(d, err)
	assert.Equal(d, ids["gated"][1], again)
	assert.Equal(d, "line 1\nline 2\n", outputOf(d, operator, ids["chatter"][0]))

	d.await(asBob(d.today(sampleFlags("-key", sampleKey, "-shell", d.TempDir())...)), ids["shell"][0], "failed")
	command, err := operator.Get(d.Context(), ids["shell"][0])
	require.NoError(d, err)
	assert.Contains(d, command.Message, commands.ErrUnknownOutcome.Error())
	assert.Equal(d, "é\n", outputOf(d, operator, command.ID))
}

func sampleOperator(d deployment) *mcptasks.Manager {
	key, _ := hex.DecodeString(sampleKey)
	return d.operator(mcptasks.WithEncryption(key))
}

func outputOf(d deployment, operator *mcptasks.Manager, id string) string {
	part, err := operator.ReadOutput(d.Context(), id, 0)
	require.NoError(d, err)
	return part.Text
}

// Every release must open what each earlier one stored, and go on with it.
func TestStoredSamples(t *testing.T) {
	t.Parallel()
	for pattern, database := range map[string]string{"testdata/v*.db": "SQLite", "testdata/v*.sql": "PostgreSQL"} {
		samples, _ := filepath.Glob(pattern)
		require.NotEmpty(t, samples)
		for _, sample := range samples {
			t.Run(filepath.Base(sample), func(t *testing.T) {
				d := newDeployment(t, database)
				if d.postgres() {
					_, err := connectPostgres(t, d.store).Exec(t.Context(), string(d.read(sample)))
					require.NoError(t, err)
				} else {
					require.NoError(t, os.WriteFile(d.db, d.read(sample), 0o600))
				}
				checkSample(d)
				if !strings.HasPrefix(filepath.Base(sample), "v2.") {
					checkOutputSample(d)
				}
			})
		}
	}
}

func checkSample(d deployment) {
	operator, ids := sampleOperator(d), map[string]string{}
	for task, err := range operator.List(d.Context(), mcptasks.Filter{Owner: "ann"}) {
		require.NoError(d, err)
		ids[task.Tool+" "+string(task.Stage())] = task.ID
	}
	require.ElementsMatch(d, []string{
		"flaky succeeded", "gated failed", "nap asleep", "steps waiting", "steps queued", "external cancelled", "await_signal queued",
	}, slices.Collect(maps.Keys(ids)))
	_, err := d.operator().Get(d.Context(), ids["steps queued"])
	require.ErrorContains(d, err, "a key that this server lacks")
	flaky, err := operator.Inspect(d.Context(), ids["flaky succeeded"])
	require.NoError(d, err)
	require.Len(d, flaky.History, 5, "two attempts, two tries and a pause")
	assert.Equal(d, "try 1 failed", flaky.History[1].Error)

	r := d.today(sampleFlags("-key", sampleKey)...)
	assert.Equal(d, "é", d.await(r.Client, ids["await_signal queued"], "completed").Result.Text())
	assert.Equal(d, "3 steps", d.await(r.Client, ids["steps queued"], "completed").Result.Text())
	assert.Equal(d, ids["steps waiting"], d.call(r.Client, "steps", sampleAsking))
	assert.Equal(d, "2 steps", d.approve(r.Client, ids["steps waiting"]))
	again := d.admin(r, "rerun?id="+ids["gated failed"], "")
	assert.Equal(d, "through", d.await(r.Client, again, "completed").Result.Text())
	d.performs(ids["external cancelled"], 0)
	d.reach(operator, ids["nap asleep"], `asleep in "nap"`)
	assert.Equal(d, map[string][]int{ids["steps queued"]: {1, 2, 3}, ids["steps waiting"]: {2}, again: {2}, ids["external cancelled"]: {0}}, d.effects())
}
