package storetest

import (
	"cmp"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

func (s suite) paging() {
	records := make([]mcptasks.Record, 25)
	s.race(len(records), func(i int, store mcptasks.Store) { // at once, so that some share a time
		var err error
		records[i], err = store.Create(s.Context(), newRecord("ann"), nil, roomy)
		assert.NoError(s, err)
	})
	slices.SortFunc(records, func(a, b mcptasks.Record) int {
		return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
	})

	q := mcptasks.Query{Owner: "ann", Limit: 10}
	for page := range slices.Chunk(records, q.Limit) {
		var want []string
		for _, rec := range page {
			want = append(want, rec.ID)
		}
		require.Equal(s, want, s.list(q), "a page must follow the one before, even if its last record has gone")
		last := page[len(page)-1]
		q.AfterCreatedAt, q.AfterID = last.CreatedAt, last.ID
		if len(page) == q.Limit {
			s.move(last.ID, mcptasks.PhaseEnded, -time.Second)
			_, err := s.a.Purge(s.Context(), 10)
			require.NoError(s, err)
		}
	}
	assert.Empty(s, s.list(q), "nothing follows the last record")
}

func (s suite) filters() {
	held := s.create(newRecord("ann")).ID
	lapsed := s.move(s.create(newRecord("bo")).ID, mcptasks.PhaseHeld, -time.Second).ID
	queued := s.move(s.create(newRecord("")).ID, mcptasks.PhaseQueued, time.Hour).ID
	overdue := s.move(s.create(newRecord("ann")).ID, mcptasks.PhaseOpen, -time.Second).ID
	ended := s.move(s.create(newRecord("ann")).ID, mcptasks.PhaseEnded, time.Hour).ID
	never := s.update(s.create(newRecord("an")).ID, func(e *mcptasks.Edit) {
		e.Record.Phase, e.Record.DueAt = mcptasks.PhaseOpen, time.Time{}
	}).ID
	unfinished := []mcptasks.Phase{mcptasks.PhaseQueued, mcptasks.PhaseHeld, mcptasks.PhaseOpen}

	for _, c := range []struct {
		q    mcptasks.Query
		want []string
	}{
		{mcptasks.Query{}, []string{held, lapsed, queued, overdue, ended, never}},
		{mcptasks.Query{Owner: "ann"}, []string{held, overdue, ended}},
		{mcptasks.Query{Owner: "a%"}, nil},
		{mcptasks.Query{Phases: unfinished[:1]}, []string{queued}},
		{mcptasks.Query{Phases: []mcptasks.Phase{mcptasks.PhaseEnded, mcptasks.PhaseQueued}}, []string{queued, ended}},
		{mcptasks.Query{Phases: unfinished, Owner: "ann"}, []string{held, overdue}},
		{mcptasks.Query{Phases: unfinished, Due: true}, []string{lapsed, overdue}},
		{mcptasks.Query{Due: true, Owner: "bo"}, []string{lapsed}},
	} {
		assert.ElementsMatch(s, c.want, s.list(c.q), "List(%+v)", c.q)
	}
}
