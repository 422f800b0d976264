package postgres

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/mcptasks/mcptasks/internal/async"
)

// lineLife is how long a line is kept up to date before it is read afresh. The row
// of an owner who has left is kept for longer than that, so that every line sees it go.
const lineLife = time.Minute

// places answers from the table of that name, which the function count_place in schema.sql writes.
type places struct {
	db    *database
	lines sync.Map // of *line, by the key of a tool
}

// A line is this process's copy of who wants a place of one tool. Each use first reads what has
// changed since the last. An index in this order would do the same job with less code, but while
// a snapshot is open its head fills with every change there has been.
type line struct {
	busy    async.Semaphore // guards the rest
	owners  map[pgtype.UUID]*waitingOwner
	inOrder []*waitingOwner
	// changedAt is that of the last change read, and expires when to start again.
	changedAt, expires time.Time
}

type waitingOwner struct {
	taken   int
	turn    time.Time // no two owners of a tool have the same
	firstID string
}

func (a *waitingOwner) compare(b *waitingOwner) int {
	return cmp.Or(cmp.Compare(a.taken, b.taken), a.turn.Compare(b.turn))
}

// NextInLine implements [driver.Store].
func (p *places) NextInLine(ctx context.Context, namespace, tool string, perOwner int) (string, error) {
	key := toolKey(namespace, tool)
	known, _ := p.lines.LoadOrStore(key, &line{busy: make(async.Semaphore, 1)})
	l := known.(*line)
	if !l.busy.TakeUnless(ctx) {
		return "", ctx.Err()
	}
	defer l.busy.Release()
	if err := p.catchUp(ctx, key, l); err != nil {
		l.expires = time.Time{}
		return "", failure("finding the next task in line", err)
	}
	if len(l.inOrder) > 0 && l.inOrder[0].taken < perOwner {
		return l.inOrder[0].firstID, nil
	}
	// No other owner has room either, and only the empty one needs none.
	return cmp.Or(l.owners[keysOf(namespace, "", tool).ownerToolKey], &waitingOwner{}).firstID, nil
}

func (p *places) catchUp(ctx context.Context, tool pgtype.UUID, l *line) error {
	if now := time.Now().Round(0); now.After(l.expires) { // by the wall clock, as only that runs while a machine sleeps
		l.owners, l.inOrder, l.changedAt, l.expires = map[pgtype.UUID]*waitingOwner{}, nil, time.Time{}, now.Add(lineLife)
	}
	var (
		key       pgtype.UUID
		changedAt time.Time
		wants     bool
		read      waitingOwner
	)
	t := p.db.begin()
	t.add(`SELECT key, changed_at, wanted > 0, taken, coalesce(turn, changed_at), coalesce(first_id, '') FROM mcptasks.places
		WHERE tool_key = $1 AND changed_at > $2 ORDER BY taken, turn`, tool, l.changedAt).
		each([]any{&key, &changedAt, &wants, &read.taken, &read.turn, &read.firstID}, func() {
			if changedAt.After(l.changedAt) {
				l.changedAt = changedAt
			}
			if old := l.owners[key]; old != nil {
				i, _ := slices.BinarySearchFunc(l.inOrder, old, (*waitingOwner).compare)
				l.inOrder = slices.Delete(l.inOrder, i, i+1)
				delete(l.owners, key)
			}
			if owner := read; wants {
				i, _ := slices.BinarySearchFunc(l.inOrder, &owner, (*waitingOwner).compare)
				l.inOrder, l.owners[key] = slices.Insert(l.inOrder, i, &owner), &owner
			}
		})
	return t.send(ctx)
}

// refuse returns the error for a write that takes a place, if its record is as it was read and there is none.
func (p *places) refuse(ctx context.Context, r *write) error {
	taken := func(key string) string {
		return `coalesce((SELECT taken FROM mcptasks.places WHERE key = ` + key + ` ORDER BY changed_at DESC LIMIT 1), 0)`
	}
	counts, err := collect(ctx, p.db, pgx.RowToStructByPos[struct{ Total, Owned int }],
		`SELECT `+taken("t.tool_key")+`, `+taken("t.owner_tool_key")+` FROM mcptasks.tasks t WHERE id = $1 AND namespace = $2 AND version = $3`,
		r.ID, r.Namespace, r.old.Version)
	if len(counts) == 0 {
		return failure("counting places", err)
	}
	return r.places.Check(r.Owner, counts[0].Total, counts[0].Owned)
}
