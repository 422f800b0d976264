package sqlite

import "github.com/mcptasks/mcptasks"

// weight is what a record counts for in a quota.
func weight(rec mcptasks.Record) int {
	if rec.Phase == mcptasks.PhaseEnded {
		return 0
	}
	return 1
}

// unfinished returns the counts of a record's namespace and of its owner.
func (tx transaction) unfinished(rec mcptasks.Record) (total, owned int, err error) {
	err = tx.scan([]any{&total, &owned}, `SELECT
		coalesce((SELECT count FROM unfinished WHERE namespace = ?1 AND owner = ''), 0),
		coalesce((SELECT count FROM unfinished WHERE namespace = ?1 AND owner = ?2), 0)`, rec.Namespace, rec.Owner)
	return total, owned, err
}

// count adds to the counts of a record's namespace and of its owner.
func (tx transaction) count(rec mcptasks.Record, delta int) error {
	if delta == 0 {
		return nil
	}
	owners := []string{"", rec.Owner}
	if rec.Owner == "" {
		owners = owners[:1]
	}
	for _, owner := range owners {
		err := tx.run(`INSERT INTO unfinished (namespace, owner, count) VALUES (?, ?, ?)
			ON CONFLICT DO UPDATE SET count = count + excluded.count`, rec.Namespace, owner, delta)
		if err == nil && delta < 0 {
			err = tx.run("DELETE FROM unfinished WHERE namespace = ? AND owner = ? AND count = 0", rec.Namespace, owner)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
