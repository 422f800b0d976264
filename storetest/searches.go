package storetest

import (
	"cmp"
	"crypto/rand"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

func (s catalogSuite) find(q mcptasks.Search) []mcptasks.Record {
	s.Helper()
	q.Namespace, q.Limit = namespace, cmp.Or(q.Limit, 1000)
	page, err := s.catalog.Find(s.Context(), q)
	require.NoError(s, err, "Find")
	return page
}

func (s catalogSuite) counts() []mcptasks.Count {
	s.Helper()
	counts, err := s.catalog.Counts(s.Context(), namespace)
	require.NoError(s, err, "Counts")
	return counts
}

func idsOf(records []mcptasks.Record) (ids []string) {
	for _, rec := range records {
		ids = append(ids, rec.ID)
	}
	return ids
}

func byAge(a, b mcptasks.Record) int {
	return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
}

// A staging is one way for a record to be in a stage.
type staging struct {
	want   mcptasks.Stage
	phase  mcptasks.Phase
	status mcp.TaskStatus
	mark   mcptasks.Stage
	state  string
}

func (c staging) apply(e *mcptasks.Edit) {
	e.Record.Phase, e.Record.Status, e.Record.Marks.Stage, e.Record.State = c.phase, c.status, c.mark, []byte(c.state)
	e.Record.UpdatedAt = e.Now
}

const toolError = "{\"toolError\":true,\x00\xff"

var unfinishedStagings = []staging{
	{want: mcptasks.StageQueued, phase: mcptasks.PhaseQueued, status: mcp.TaskStatusWorking},
	{want: mcptasks.StageStranded, phase: mcptasks.PhaseQueued, status: mcp.TaskStatusWorking, mark: mcptasks.StageStranded},
	{want: mcptasks.StageRunning, phase: mcptasks.PhaseHeld, status: mcp.TaskStatusWorking, state: toolError},
	{want: mcptasks.StageWaiting, phase: mcptasks.PhaseHeld, status: mcp.TaskStatusInputRequired},
	{want: mcptasks.StageAsleep, phase: mcptasks.PhaseHeld, status: mcp.TaskStatusWorking, mark: mcptasks.StageAsleep},
	{want: mcptasks.StageAsleep, phase: mcptasks.PhaseQueued, status: mcp.TaskStatusWorking, mark: mcptasks.StageAsleep},
	{want: mcptasks.StageWaiting, phase: mcptasks.PhaseQueued, status: mcp.TaskStatusInputRequired},
	{want: mcptasks.StageQueued, phase: mcptasks.PhaseQueued, status: mcp.TaskStatusInputRequired, mark: mcptasks.StageQueued},
	{want: "a later 'stage'", phase: mcptasks.PhaseOpen, status: mcp.TaskStatusWorking, mark: "a later 'stage'"},
	{want: mcptasks.StageOpen, phase: mcptasks.PhaseOpen, status: mcp.TaskStatusWorking},
}

var endedStagings = []staging{
	{want: mcptasks.StageSucceeded, phase: mcptasks.PhaseEnded, status: mcp.TaskStatusCompleted},
	{want: mcptasks.StageSucceeded, phase: mcptasks.PhaseEnded, status: mcp.TaskStatusCompleted, state: " " + toolError},
	{want: mcptasks.StageToolError, phase: mcptasks.PhaseEnded, status: mcp.TaskStatusCompleted, state: toolError},
	{want: mcptasks.StageFailed, phase: mcptasks.PhaseEnded, status: mcp.TaskStatusFailed, state: toolError},
	{want: mcptasks.StageCancelled, phase: mcptasks.PhaseEnded, status: mcp.TaskStatusCancelled, mark: mcptasks.StageAsleep},
}

func (s catalogSuite) stages() {
	foreign := newRecord("ann")
	foreign.Namespace = "other"
	s.create(foreign)
	assert.Empty(s, s.counts(), "Counts must keep to its namespace")

	all := slices.Concat(unfinishedStagings, endedStagings)
	check := func(id string, c staging) {
		s.Helper()
		s.update(id, c.apply)
		require.Equal(s, c.want, s.get(id).Stage(), "%+v", c)
		require.Equal(s, []mcptasks.Count{{Tool: "export", Stage: c.want, Tasks: 1}}, s.counts(), "%+v", c)
		var others []mcptasks.Stage
		for _, other := range all {
			if other.want != c.want {
				others = append(others, other.want)
			}
		}
		require.Equal(s, []string{id}, idsOf(s.find(mcptasks.Search{Stages: []mcptasks.Stage{c.want}})), "%+v", c)
		require.Empty(s, s.find(mcptasks.Search{Stages: others}), "%+v", c)
	}
	id := s.create(newRecord("ann")).ID
	for _, c := range unfinishedStagings {
		check(id, c)
	}
	for _, c := range endedStagings {
		check(id, c)
		check(id, c) // a second write must not count again
		s.update(id, expire)
		require.Empty(s, s.find(mcptasks.Search{}), "Find must leave out an expired record")
		s.purgeAll()
		require.Empty(s, s.counts(), "Counts must leave out a purged record")
		id = s.create(newRecord("ann")).ID
	}
}

func (s catalogSuite) searches() {
	owners, tools := []string{"ann", "an", ""}, []string{"export", "it's"}
	stagings := slices.Concat(unfinishedStagings[:4], endedStagings[1:4])
	records := make([]mcptasks.Record, len(owners)*len(tools)*len(stagings))
	s.race(len(records), func(i int, store mcptasks.Store) { // at once, so that some share a time
		rec := newRecord(owners[i%len(owners)])
		rec.Tool = tools[i%len(tools)]
		_, err := store.Create(s.Context(), rec, nil, roomy)
		assert.NoError(s, err)
		records[i], err = store.Update(s.Context(), namespace, rec.ID, func(e *mcptasks.Edit) error {
			stagings[i%len(stagings)].apply(e)
			if e.Record.Phase == mcptasks.PhaseEnded {
				e.Record.Outcome = []byte("result")
			}
			return nil
		})
		assert.NoError(s, err)
	})
	slices.SortFunc(records, byAge)
	s.end(s.create(newRecord("ann")).ID, expire)

	for _, owner := range []string{"", "ann", "a%"} {
		for _, tool := range []string{"", "it's", "unknown"} {
			for _, stages := range [][]mcptasks.Stage{
				nil,
				{mcptasks.StageQueued},
				{mcptasks.StageSucceeded},
				{mcptasks.StageFailed, mcptasks.StageRunning, mcptasks.StageToolError, mcptasks.StageRunning},
			} {
				s.checkSearch(records, mcptasks.Search{Owner: owner, Tool: tool, Stages: stages})
				s.checkSearch(records, mcptasks.Search{Owner: owner, Tool: tool, Stages: stages, NewestFirst: true})
			}
		}
	}

	s.purgeAll()
	var want []mcptasks.Count
	for _, tool := range tools {
		for _, c := range stagings {
			want = append(want, mcptasks.Count{Tool: tool, Stage: c.want, Tasks: len(owners)})
		}
	}
	assert.ElementsMatch(s, want, s.counts())
}

// checkSearch compares the pages of q with what it selects of records, which are in order.
func (s catalogSuite) checkSearch(records []mcptasks.Record, q mcptasks.Search) {
	want := slices.DeleteFunc(slices.Clone(records), func(rec mcptasks.Record) bool {
		return q.Owner != "" && rec.Owner != q.Owner || q.Tool != "" && rec.Tool != q.Tool ||
			len(q.Stages) > 0 && !slices.Contains(q.Stages, rec.Stage())
	})
	if q.NewestFirst {
		slices.Reverse(want)
	}
	q.Limit = 5
	for page := range slices.Chunk(want, q.Limit) {
		got := s.find(q)
		require.Equal(s, idsOf(page), idsOf(got), "Find(%+v)", q)
		last := page[len(page)-1]
		last.Outcome = nil
		s.same(last, got[len(got)-1], "Find must return every field but Outcome")
		q.AfterCreatedAt, q.AfterID = last.CreatedAt, last.ID
	}
	require.Empty(s, s.find(q), "Find(%+v)", q)
}

func (s catalogSuite) owed() {
	owe := func(wake time.Duration) func(*mcptasks.Edit) {
		return func(e *mcptasks.Edit) {
			e.Record.Marks.Owed, e.Record.Marks.WakeAt = true, time.Time{}
			if wake != 0 {
				e.Record.Marks.WakeAt = e.Now.Add(wake)
			}
		}
	}
	unfinished := s.update(s.create(newRecord("ann")).ID, owe(0))
	s.end(s.create(newRecord("ann")).ID)
	s.end(s.create(newRecord("ann")).ID, owe(0), expire)
	later := s.end(s.create(newRecord("ann")).ID, owe(time.Hour))
	want := []mcptasks.Record{
		s.end(s.create(newRecord("ann")).ID, owe(0)),
		s.end(s.add("bo", "it's", mcptasks.PhaseHeld).ID, owe(-time.Second)),
		s.end(s.create(newRecord("bo")).ID, owe(-time.Hour), endedStagings[3].apply),
	}
	slices.SortFunc(want, byAge)
	for _, q := range []mcptasks.Search{
		{}, {NewestFirst: true}, {Owner: "bo"}, {Tool: "it's"}, {Stages: []mcptasks.Stage{mcptasks.StageFailed, mcptasks.StageRunning}},
	} {
		q.Owed = true
		s.checkSearch(want, q)
	}

	s.end(unfinished.ID)
	s.update(later.ID, owe(-time.Second))
	s.update(want[0].ID, owe(time.Hour))
	s.update(want[1].ID, func(e *mcptasks.Edit) { e.Record.Marks.Owed = false })
	assert.ElementsMatch(s, []string{unfinished.ID, later.ID, want[2].ID}, idsOf(s.find(mcptasks.Search{Owed: true})),
		"Find must follow each change of Owed and WakeAt")
}

func (s catalogSuite) endings() {
	unfinished := s.create(newRecord("ann"))
	minute := unfinished.CreatedAt.Truncate(time.Minute).UTC()
	end := func(tool string, c staging, at time.Duration) string {
		return s.end(s.add("ann", tool, mcptasks.PhaseHeld).ID, c.apply, func(e *mcptasks.Edit) {
			e.Record.UpdatedAt = minute.Add(at)
		}).ID
	}
	succeeded, failed := endedStagings[0], endedStagings[3]
	s.update(end("export", succeeded, -time.Minute), expire)
	erased := end("export", succeeded, -time.Microsecond)
	s.update(end("export", succeeded, 0), func(e *mcptasks.Edit) { e.Record.State = []byte("written again") })
	end("export", endedStagings[2], 0)
	end("it's", failed, 0)
	end("export", failed, -23*time.Hour)
	end("export", failed, -25*time.Hour)
	s.purgeAll()
	require.NoError(s, s.catalog.Erase(s.Context(), namespace, []string{erased}))

	since := func(namespace string, at time.Duration) []mcptasks.Count {
		counts, err := s.catalog.Endings(s.Context(), namespace, minute.Add(at))
		require.NoError(s, err, "Endings")
		for i := range counts {
			counts[i].Minute = counts[i].Minute.UTC()
		}
		return counts
	}
	want := []mcptasks.Count{
		{Tool: "export", Stage: mcptasks.StageSucceeded, Minute: minute, Tasks: 1},
		{Tool: "export", Stage: mcptasks.StageToolError, Minute: minute, Tasks: 1},
		{Tool: "it's", Stage: mcptasks.StageFailed, Minute: minute, Tasks: 1},
		{Tool: "export", Stage: mcptasks.StageSucceeded, Minute: minute.Add(-time.Minute), Tasks: 2},
		{Tool: "export", Stage: mcptasks.StageFailed, Minute: minute.Add(-23 * time.Hour), Tasks: 1},
	}
	assert.ElementsMatch(s, want[:3], since(namespace, 59*time.Second), "the minute of since counts whole")
	assert.ElementsMatch(s, want[:4], since(namespace, -time.Second), "deleted records still count")
	assert.ElementsMatch(s, want, since(namespace, -48*time.Hour), "only the last 24 hours count")
	assert.Empty(s, since(namespace, time.Hour))
	assert.Empty(s, since("other", -time.Hour), "namespaces are apart")
}

func (s catalogSuite) usage() {
	const unit = 64 << 10
	noise := func(units int) []byte { // so that a database cannot compress it
		data := make([]byte, units*unit)
		_, _ = rand.Read(data)
		return data
	}
	expect := func(rule string, units map[string]int) {
		s.Helper()
		require.EventuallyWithT(s, func(t *assert.CollectT) {
			for owner, want := range units {
				got, err := s.catalog.Usage(s.Context(), namespace, owner)
				assert.NoError(t, err)
				assert.InDelta(t, want*unit, got, unit/2, "the bytes of %q", owner)
			}
		}, patience, 20*time.Millisecond, rule)
	}
	foreign := newRecord("ann")
	foreign.Namespace = "other"
	s.create(foreign, noise(1))
	ids := map[string]string{}
	for _, owner := range []string{"ann", "bo", "cy"} {
		ids[owner] = s.create(newRecord(owner), noise(1)).ID
		s.end(ids[owner], func(e *mcptasks.Edit) { e.Record.Outcome, e.Append = noise(2), [][]byte{noise(1)} })
	}
	s.create(newRecord("cy"), noise(1))
	expect("Usage must count results and journals", map[string]int{"ann": 4, "bo": 4, "cy": 5, "nobody": 0})

	s.update(ids["ann"], func(e *mcptasks.Edit) { e.ClearJournal = true })
	s.update(ids["bo"], expire)
	s.purgeAll()
	require.NoError(s, s.catalog.Erase(s.Context(), namespace, []string{ids["cy"]}))
	expect("Usage must fall with what is cleared, purged and erased", map[string]int{"ann": 2, "bo": 0, "cy": 1})
}
