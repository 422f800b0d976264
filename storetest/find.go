package storetest

import (
	"cmp"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/driver"
)

func byAge(a, b driver.Record) int {
	return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
}

// finds checks that a query selects exactly some records, in both orders and in short pages.
func (s suite) finds(q driver.Query, rule string, records ...driver.Record) {
	s.Helper()
	want := slices.SortedFunc(slices.Values(records), byAge)
	for _, q.NewestFirst = range []bool{false, true} {
		q.AfterCreatedAt, q.AfterID, q.Limit = time.Time{}, "", 3
		for rest := want; ; {
			page := rest[:min(len(rest), q.Limit)]
			got := s.find(q)
			require.Equal(s, idsOf(page...), idsOf(got...), "%s, by CreatedAt and ID: %+v", rule, q)
			for i := range page {
				s.same(withoutOutcome(page[i]), got[i], "Find must return every field but Outcome")
			}
			if len(page) < q.Limit {
				break
			}
			rest, q.AfterCreatedAt, q.AfterID = rest[len(page):], page[len(page)-1].CreatedAt, page[len(page)-1].ID
		}
		slices.Reverse(want)
	}
}

func (s suite) findFilters() {
	owners, tools := []string{"ann", "Ann", ""}, []string{tool, "ex%"}
	var all []driver.Record
	for i := range 24 {
		all = append(all, s.add(driver.Record{Owner: owners[i%3], Tool: tools[i/3%2]}))
	}
	// Later records change first, so that the order of writes is not that of creation.
	for i, rec := range slices.Backward(all) {
		switch i % 4 {
		case 1:
			all[i] = s.move(rec, driver.PhaseParked, time.Hour)
		case 2:
			all[i] = s.end(rec)
		case 3:
			all[i] = s.update(rec, func(e *driver.Edit) { enter(e, driver.PhaseEnded); e.Record.Stage = driver.StageFailed })
		}
	}
	for range 4 {
		s.expire(s.create(newRecord("ann")))
	}
	all = append(all, s.end(s.create(newRecord("ann"))))

	for _, owner := range []string{"", "ann", "nobody"} {
		for _, tool := range []string{"", "ex%", "nothing"} {
			for _, stages := range [][]driver.Stage{
				nil, {driver.StageSucceeded}, {driver.StageOpen},
				{driver.StageFailed, driver.StageRunning, driver.StageAsleep, driver.StageFailed},
			} {
				want := slices.DeleteFunc(slices.Clone(all), func(rec driver.Record) bool {
					return owner != "" && rec.Owner != owner || tool != "" && rec.Tool != tool || stages != nil && !slices.Contains(stages, rec.Stage)
				})
				s.finds(driver.Query{Owner: owner, Tool: tool, Stages: stages}, "Find must return the records that match", want...)
			}
		}
	}
}

// findCursor cannot make two records at one moment, so it tries IDs around that of one.
func (s suite) findCursor() {
	rec := s.add(driver.Record{Owner: "ann", ID: "middle-of-the-order"})
	for _, q := range []driver.Query{
		{}, {Owner: "ann"}, {Tool: tool}, {Stages: []driver.Stage{rec.Stage}},
		{Due: driver.DueUnfinished, Within: 2 * time.Hour}, {ShortID: rec.ID[:driver.ShortIDBytes]},
	} {
		for _, after := range []driver.Record{
			{CreatedAt: rec.CreatedAt, ID: "Z"}, {CreatedAt: rec.CreatedAt, ID: "é"}, {CreatedAt: rec.CreatedAt}, rec,
			{CreatedAt: rec.CreatedAt.Add(-time.Microsecond), ID: "z"}, {CreatedAt: rec.CreatedAt.Add(time.Microsecond), ID: "a"},
		} {
			q.AfterCreatedAt, q.AfterID = after.CreatedAt, after.ID
			for _, q.NewestFirst = range []bool{false, true} {
				follows := !q.NewestFirst && byAge(after, rec) < 0 || q.NewestFirst && byAge(after, rec) > 0
				assert.Equal(s, follows, len(s.find(q)) == 1,
					"a page must begin after its cursor, by CreatedAt and the bytes of ID, though no record has them: %+v", q)
			}
		}
	}
}

func (s suite) findDueUnfinished() {
	var overdue, soon []driver.Record
	for i, phase := range unfinishedPhases {
		// Those created later are due earlier, since the order is still that of creation.
		overdue = append(overdue, s.move(s.create(newRecord("ann")), phase, -time.Duration(i)*time.Minute))
		soon = append(soon, s.move(s.create(newRecord("")), phase, time.Hour))
		s.move(s.create(newRecord("")), phase, 3*time.Hour)
		s.update(s.create(newRecord("")), func(e *driver.Edit) { enter(e, phase); e.Record.DueAt = time.Time{} })
	}
	s.move(s.create(newRecord("")), driver.PhaseEnded, -time.Hour)
	q := driver.Query{Due: driver.DueUnfinished}
	s.finds(q, "DueUnfinished must select the unfinished records whose DueAt has come", overdue...)
	s.finds(driver.Query{Due: driver.DueUnfinished, Within: 2 * time.Hour}, "Within must add those that are due soon", slices.Concat(overdue, soon)...)

	s.update(overdue[0], func(e *driver.Edit) { e.Record.DueAt = e.Now.Add(time.Hour) })
	s.move(overdue[1], driver.PhaseEnded, -time.Hour)
	overdue[0], overdue[1] = s.update(soon[0], func(e *driver.Edit) { e.Record.DueAt = e.Now }), s.move(soon[2], driver.PhaseParked, 20*time.Millisecond)
	s.eventually("the store's clock must advance", func() bool { return s.now().After(overdue[1].DueAt) })
	s.finds(q, "Due must follow each change of DueAt, and the clock", overdue...)
}

// findDueEnded checks how the manager learns that an end function is to run.
func (s suite) findDueEnded() {
	var overdue []driver.Record
	for i, stage := range []driver.Stage{driver.StageSucceeded, driver.StageToolError, driver.StageFailed, driver.StageCancelled} {
		overdue = append(overdue, s.update(s.create(newRecord("ann")), func(e *driver.Edit) {
			enter(e, driver.PhaseEnded)
			e.Record.Stage, e.Record.Owed, e.Record.DueAt = stage, i < 2, e.Now.Add(-time.Duration(i)*time.Minute)
			if i%2 == 0 {
				e.Record.ExpiresAt = time.Time{}
			}
		}))
	}
	soon := s.move(s.create(newRecord("")), driver.PhaseEnded, 30*time.Minute)
	never := s.end(s.create(newRecord("")))
	s.move(s.create(newRecord("")), driver.PhaseParked, -time.Hour)
	s.update(s.create(newRecord("")), func(e *driver.Edit) {
		enter(e, driver.PhaseEnded)
		e.Record.DueAt, e.Record.ExpiresAt = e.Now, e.Now
	})
	q := driver.Query{Due: driver.DueEnded}
	s.finds(q, "DueEnded must select the ended records whose DueAt has come, Owed or not, unless they have expired", overdue...)
	s.finds(driver.Query{Due: driver.DueEnded, Within: 2 * time.Hour}, "Within must add those that are due soon", append(overdue[:4:4], soon)...)

	s.update(overdue[0], func(e *driver.Edit) { e.Record.DueAt = time.Time{} })
	s.update(overdue[1], func(e *driver.Edit) { e.Record.DueAt = e.Now.Add(time.Hour) })
	overdue[1] = s.update(never, func(e *driver.Edit) { e.Record.DueAt = e.Now })
	s.finds(q, "DueEnded must follow each change of DueAt after the end", overdue[1:]...)
}

func (s suite) findShortID() {
	named := func(ids ...string) (records []driver.Record) {
		for _, id := range ids {
			records = append(records, s.add(driver.Record{Owner: "ann", ID: id}))
		}
		return records
	}
	want := named("ab%_efgh-z", "ab%_efgh", "ab%_efgh\U0010ffff!", "ab%_efgh-a", "ab%_efgh-m")
	want[0] = s.end(want[0])
	s.expire(named("ab%_efgh-expired")[0])
	named("ab%_efg", "ab%_efgi", "abcdefgh-z", "AB%_EFGH-z", "xab%_efgh")
	accented := named("éééé and more")
	q := driver.Query{ShortID: "ab%_efgh"}
	s.finds(q, "ShortID must select the IDs that begin with exactly its bytes", want...)
	s.finds(driver.Query{ShortID: "éééé"}, "a ShortID is bytes, not characters", accented...)
	s.finds(driver.Query{ShortID: "nobody's"}, "a ShortID may match nothing")

	s.eraseNow(want[0], s.end(want[4]))
	s.finds(q, "deleting a record must not hide others with its ShortID", want[1:4]...)
}
