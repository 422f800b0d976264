package sqlite

import "github.com/mcptasks/mcptasks/driver"

// allOwners is the owner of the rows that count for all. It is no digest.
const allOwners = "*"

// totals are what a transaction adds to the tables owners, counts and endings. They are saved
// just before it commits, so that they cost many writes no more than they cost one.
type totals struct {
	owners  map[ownerKey]*ownerTotals
	counts  map[countKey]int
	endings map[countKey]int
}

type ownerKey struct{ namespace, owner string }

type ownerTotals struct {
	unfinished, bytes int
	// storedUnfinished is what the table had when the transaction began, once a quota has asked.
	storedUnfinished *int
}

type countKey struct {
	namespace, tool string
	stage           driver.Stage
	// minute is set only in endings.
	minute int64
}

func newTotals() totals {
	return totals{owners: map[ownerKey]*ownerTotals{}, counts: map[countKey]int{}, endings: map[countKey]int{}}
}

func (t *totals) owner(namespace, owner string) *ownerTotals {
	key := ownerKey{namespace, owner}
	if t.owners[key] == nil {
		t.owners[key] = &ownerTotals{}
	}
	return t.owners[key]
}

// addTask counts a task's own row, or with a sign of -1 takes it back.
func (t *totals) addTask(r *row, sign int) {
	t.counts[countKey{namespace: r.Namespace, tool: r.Tool, stage: r.Stage}] += sign
	t.addBytes(r, sign*(rowOverhead+len(r.content)))
	if r.Phase != driver.PhaseEnded {
		t.owner(r.Namespace, r.owner).unfinished += sign
		t.owner(r.Namespace, allOwners).unfinished += sign
	}
}

func (t *totals) addBytes(r *row, bytes int) { t.owner(r.Namespace, r.owner).bytes += bytes }

func (t *totals) addEnding(r *row) {
	if minute := minuteOf(r.UpdatedAt); minute >= firstMinuteKept() {
		t.endings[countKey{r.Namespace, r.Tool, r.Stage, minute}]++
	}
}

// unfinished returns how many such tasks an owner has, with those of this transaction.
func (t *totals) unfinished(tx *transaction, namespace, owner string) (int, error) {
	o := t.owner(namespace, owner)
	if o.storedUnfinished == nil {
		var stored int
		err := tx.scan([]any{&stored}, "SELECT coalesce(sum(unfinished), 0) FROM owners WHERE namespace = ? AND owner = ?", namespace, owner)
		if err != nil {
			return 0, err
		}
		o.storedUnfinished = &stored
	}
	return *o.storedUnfinished + o.unfinished, nil
}

// save writes the totals, and starts again from none.
func (t *totals) save(tx *transaction) (err error) {
	runIf := func(needed bool, query string, args ...any) {
		if needed && err == nil {
			err = tx.run(query, args...)
		}
	}
	for k, o := range t.owners {
		runIf(o.unfinished != 0 || o.bytes != 0, `
			INSERT INTO owners (namespace, owner, unfinished, bytes) VALUES (?1, ?2, ?3, ?4)
			ON CONFLICT DO UPDATE SET unfinished = unfinished + ?3, bytes = bytes + ?4`, k.namespace, k.owner, o.unfinished, o.bytes)
		runIf(o.unfinished < 0 || o.bytes < 0,
			"DELETE FROM owners WHERE namespace = ? AND owner = ? AND unfinished = 0 AND bytes = 0", k.namespace, k.owner)
	}
	for k, n := range t.counts {
		runIf(n != 0, "INSERT INTO counts (namespace, tool, stage, tasks) VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET tasks = tasks + ?4",
			k.namespace, k.tool, string(k.stage), n)
		runIf(n < 0, "DELETE FROM counts WHERE namespace = ? AND tool = ? AND stage = ? AND tasks = 0", k.namespace, k.tool, string(k.stage))
	}
	for k, n := range t.endings {
		runIf(true, "INSERT INTO endings (minute, namespace, tool, stage, tasks) VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET tasks = tasks + ?5",
			k.minute, k.namespace, k.tool, string(k.stage), n)
	}
	runIf(len(t.endings) > 0, "DELETE FROM endings WHERE minute < ?", firstMinuteKept())
	*t = newTotals()
	return err
}
