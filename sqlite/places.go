package sqlite

import (
	"context"
	"database/sql"
	"errors"

	"github.com/mcptasks/mcptasks/driver"
)

// places says which task should take a place next, from what movePlace has counted.
type places struct{ *database }

// selectNextInLine falls back on the empty owner, which has no limit.
const selectNextInLine = `
	SELECT id FROM tasks INDEXED BY tasks_in_line
	WHERE namespace = ?1 AND tool = ?2 AND place = 'wanted' AND owner = coalesce((
		SELECT owner FROM places INDEXED BY places_in_turn
		WHERE namespace = ?1 AND tool = ?2 AND wanted > 0 AND owner <> '*' AND taken < ?3
		ORDER BY taken, turn LIMIT 1), '')
	ORDER BY created_at, id LIMIT 1`

// NextInLine implements [driver.Store].
func (p *places) NextInLine(ctx context.Context, namespace, tool string, perOwner int) (id string, err error) {
	err = p.readers.one(ctx, []any{&id}, selectNextInLine, namespace, tool, perOwner)
	if errors.Is(err, sql.ErrNoRows) {
		return "", nil
	}
	return id, wrap("find the next in line", err)
}

// movePlace counts a task's change of place. It refuses if the task takes one, and there is a
// bound without room for it.
func movePlace(tx *transaction, r *row, from, to driver.Place, bound driver.Quota) error {
	if from == to {
		return nil
	}
	all := placeCount{namespace: r.Namespace, tool: r.Tool, owner: allOwners}
	own := placeCount{namespace: r.Namespace, tool: r.Tool, owner: r.owner}
	if err := errors.Join(all.read(tx), own.read(tx)); err != nil {
		return err
	}
	if to == driver.PlaceTaken && bound != (driver.Quota{}) {
		if err := bound.Check(r.owner, all.taken, own.taken); err != nil {
			return refusal{err}
		}
	}
	if to == driver.PlaceTaken || to == driver.PlaceWanted && own.wanted == 0 {
		all.turn++
		own.turn = all.turn
	}
	for _, p := range []*placeCount{&all, &own} {
		p.add(from, -1)
		p.add(to, 1)
		if err := p.write(tx); err != nil {
			return err
		}
	}
	return nil
}

// A placeCount is a row of the table places.
type placeCount struct {
	namespace, tool, owner string
	wanted, taken          int
	turn                   int64
}

func (p *placeCount) read(tx *transaction) error {
	err := tx.scan([]any{&p.wanted, &p.taken, &p.turn},
		"SELECT wanted, taken, turn FROM places WHERE namespace = ? AND tool = ? AND owner = ?", p.namespace, p.tool, p.owner)
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	return err
}

func (p *placeCount) add(place driver.Place, n int) {
	switch place {
	case driver.PlaceWanted:
		p.wanted += n
	case driver.PlaceTaken:
		p.taken += n
	}
}

func (p *placeCount) write(tx *transaction) error {
	if p.wanted+p.taken == 0 {
		return tx.run("DELETE FROM places WHERE namespace = ? AND tool = ? AND owner = ?", p.namespace, p.tool, p.owner)
	}
	return tx.run(`INSERT INTO places (namespace, tool, owner, wanted, taken, turn) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
		ON CONFLICT DO UPDATE SET wanted = ?4, taken = ?5, turn = ?6`, p.namespace, p.tool, p.owner, p.wanted, p.taken, p.turn)
}
