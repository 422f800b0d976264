package postgres

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/mcptasks/mcptasks"
)

// maxEdits bounds the updates between their read and their write. A renewal
// counts as a write, and in a long queue one would always come between the two.
const maxEdits = 2 * maxBatchRows

// An owner's usage misses fewer than tallyEvery writes of each running task, of
// at most maxUntalliedBytes each.
const (
	tallyEvery        = 16
	maxUntalliedBytes = 1 << 10
)

const updateTasks = `CALL mcptasks.update_tasks($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17,
	$18, $19, $20, $21, $22, $23, $24, $25, $26, $27, $28, $29, $30, $31, $32, $33, $34, NULL, NULL, NULL, NULL)`

const advanceTasks = `CALL mcptasks.advance_tasks($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, NULL, NULL)`

// A swap is a request to replace a record, if it is still as it was read. Once
// answered it was written, or was refused a place, or else met another write.
type swap struct {
	row
	read         mcptasks.Record
	clearJournal bool
	quiet        bool
	// places is zero unless this is a claim under a limit.
	places                 mcptasks.Quota
	keepState, keepOutcome bool

	written bool
	refusal error
}

func newSwap(read mcptasks.Record, e *mcptasks.Edit) *swap {
	w := &swap{row: newRow(e.Record, e.Append), read: read, clearJournal: e.ClearJournal, quiet: e.Quiet}
	w.Version = read.Version + 1
	w.UpdatedAt, w.DueAt = w.UpdatedAt.Truncate(time.Microsecond), w.DueAt.Truncate(time.Microsecond)
	w.keepState, w.keepOutcome = bytes.Equal(read.State, w.State), bytes.Equal(read.Outcome, w.Outcome)
	if read.Phase != mcptasks.PhaseHeld && w.Phase == mcptasks.PhaseHeld {
		w.places = e.Places
	}
	return w
}

// growth is how many bytes w adds to its record and journal.
func (w *swap) growth() int {
	return w.entryBytes + len(w.State) - len(w.read.State) + len(w.Message) - len(w.read.Message)
}

// onlyAdvances reports whether advance_tasks can write w.
func (w *swap) onlyAdvances() bool {
	read := &w.read
	sameHold := read.Phase == mcptasks.PhaseHeld && w.Phase == read.Phase && w.Epoch == read.Epoch &&
		w.DueAt.Equal(read.DueAt) && !w.DueAt.IsZero()
	sameKind := w.Status == read.Status && w.Marks == read.Marks && w.Retention == read.Retention && w.keepOutcome
	fitsArrays := (w.keepState || w.State != nil) && !w.clearJournal && (len(w.entries) == 0 || len(w.entries) == 1 && w.entryBytes > 0)
	mayGoUntallied := max(w.growth(), -w.growth()) <= maxUntalliedBytes && w.Version%tallyEvery != 0
	return sameHold && sameKind && fitsArrays && mayGoUntallied
}

// news is what watchers are told of w, if anything.
func (w *swap) news() string {
	if w.quiet {
		return ""
	}
	return formatStamp(w.Stamp())
}

func (w *swap) group() group {
	if w.places == (mcptasks.Quota{}) {
		return group{namespace: w.read.Namespace}
	}
	return group{namespace: w.read.Namespace, tool: w.read.Tool, total: w.places.Total, perOwner: w.places.PerOwner}
}

// Update implements [mcptasks.Store]. It holds no lock while edit runs, and
// starts again if another write came between its read and its own.
func (s *Store) Update(ctx context.Context, namespace, id string, edit func(*mcptasks.Edit) error) (mcptasks.Record, error) {
	for conflicts := 0; ; conflicts++ {
		w, err := s.tryUpdate(ctx, namespace, id, edit)
		switch {
		case err != nil:
			return mcptasks.Record{}, err
		case w.refusal != nil:
			return mcptasks.Record{}, w.refusal
		case w.written:
			return w.Record, nil
		case !sleep(ctx, rand.N(time.Millisecond<<min(conflicts, 6))):
			return mcptasks.Record{}, ctx.Err()
		}
	}
}

func (s *Store) tryUpdate(ctx context.Context, namespace, id string, edit func(*mcptasks.Edit) error) (*swap, error) {
	if err := s.edits.enter(ctx); err != nil {
		return nil, fmt.Errorf("postgres: waiting behind %d other updates: %w", maxEdits, err)
	}
	defer s.edits.leave()

	// A kept record may be out of date. The write would show that, but a refusal
	// would not, so only one of a fresh record counts.
	read, now, kept := s.kept.take(namespace, id)
	e := mcptasks.Edit{Record: read, Now: now}
	if !kept || edit(&e) != nil {
		r, err := s.read(ctx, namespace, id)
		if err != nil {
			return nil, err
		}
		read, e = r.record, mcptasks.Edit{Record: r.record, Now: r.now}
		if err := edit(&e); err != nil {
			return nil, err
		}
	}

	w, lane := newSwap(read, &e), s.swaps
	if w.onlyAdvances() {
		lane = s.advances
	}
	if err := lane.do(ctx, w); err != nil && !hasCode(err, deadlockDetected) {
		return nil, fmt.Errorf("postgres: updating a task: %w", err)
	}
	return w, nil
}

// distinct leaves out all but the first swap of each record. At most one could
// apply, and the others try again.
func distinct(batch []*swap) []*swap {
	seen := make(map[string]bool, len(batch))
	return slices.DeleteFunc(batch, func(w *swap) bool {
		repeated := seen[w.read.ID]
		seen[w.read.ID] = true
		return repeated
	})
}

func (s *Store) sendAdvances(ctx context.Context, batch []*swap) error {
	batch = distinct(batch)
	namespace := batch[0].read.Namespace
	var written []int32
	var now time.Time
	sent := time.Now()
	err := s.commit(ctx, advanceTasks, []any{
		namespace, s.channel(namespace),
		column(batch, func(w *swap) string { return w.read.ID }),
		column(batch, func(w *swap) int64 { return w.read.Version }),
		column(batch, func(w *swap) time.Time { return w.read.DueAt }),
		column(batch, func(w *swap) time.Time { return w.UpdatedAt }),
		column(batch, func(w *swap) string { return w.Message }),
		column(batch, func(w *swap) float64 { return w.Progress }),
		column(batch, func(w *swap) float64 { return w.Total }),
		column(batch, func(w *swap) []byte { return unless(w.keepState, w.State) }),
		column(batch, func(w *swap) []byte { return slices.Concat(w.entries...) }),
		column(batch, func(w *swap) int64 { return int64(w.growth()) }),
		column(batch, (*swap).news),
	}, &written, &now)
	if err == nil {
		s.confirm(batch, written, now, sent)
	}
	return err
}

// confirm answers the swaps that were written, whose places count from 1.
func (s *Store) confirm(batch []*swap, places []int32, now, sent time.Time) {
	for _, place := range places {
		w := batch[place-1]
		w.written = true
		s.kept.put(w.Record, now, sent)
	}
}

func (s *Store) sendSwaps(ctx context.Context, batch []*swap) error {
	batch = distinct(batch)
	g, limited := batch[0].group(), batch[0].places != mcptasks.Quota{}
	args := append([]any{
		g.namespace, namespaceKey(g.namespace), s.channel(g.namespace), pgtype.Text{String: g.tool, Valid: limited}, g.total, g.perOwner,
		column(batch, func(w *swap) string { return w.read.ID }),
		column(batch, func(w *swap) int64 { return w.read.Version }),
		column(batch, func(w *swap) bool { return w.read.Phase == mcptasks.PhaseHeld }),
		column(batch, func(w *swap) pgtype.Timestamptz { return nullable(w.read.DueAt) }),
		column(batch, func(w *swap) time.Time { return w.UpdatedAt }),
		column(batch, func(w *swap) pgtype.Timestamptz { return nullable(w.DueAt) }),
		column(batch, func(w *swap) bool { return w.clearJournal }),
		column(batch, func(w *swap) bool { return w.keepState }),
		column(batch, func(w *swap) []byte { return unless(w.keepState, w.State) }),
		column(batch, func(w *swap) bool { return w.keepOutcome }),
		column(batch, func(w *swap) []byte { return unless(w.keepOutcome, w.Outcome) }),
	}, rowArrays(column(batch, func(w *swap) *row { return &w.row }))...)
	var (
		written     []int32
		held, owned []pgtype.Int8
		now         time.Time
	)
	sent := time.Now()
	if err := s.commit(ctx, updateTasks, args, &written, &held, &owned, &now); err != nil {
		return err
	}
	s.confirm(batch, written, now, sent)
	for i, others := range held {
		if w := batch[i]; others.Valid {
			w.refusal = w.places.Check(w.read.Owner, int(others.Int64), int(owned[i].Int64))
		}
	}
	return nil
}

// unless saves sending a value that the database has already.
func unless(kept bool, value []byte) []byte {
	if kept {
		return nil
	}
	return value
}
