package linear

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/google/uuid"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks"
)

const namespace = "linear"

var retentions = map[lifetime]time.Duration{lasting: time.Hour, brief: briefRetention, none: -time.Minute}

// raceStores checks one record through the methods of [mcptasks.Store].
func raceStores(ctx context.Context, random *rand.Rand, a, b mcptasks.Store) error {
	now := time.Now().Truncate(time.Microsecond)
	rec, err := a.Create(ctx, mcptasks.Record{
		ID: uuid.NewString(), Namespace: namespace, Tool: "race", Phase: mcptasks.PhaseHeld, Epoch: 1,
		Status: mcp.TaskStatusWorking, CreatedAt: now, UpdatedAt: now, DueAt: now.Add(time.Hour),
	}, nil, mcptasks.Quota{Total: 1 << 20})
	if err != nil {
		return err
	}
	var scripts [clients][]call
	for client := range scripts {
		scripts[client] = script(random, client, []verb{get, journal, renew, answer, answer}, []lifetime{lasting, brief, none})
	}
	return race(model(stepStore), scripts, func(client int, c call) (reply, error) {
		got, err := callStore(ctx, []mcptasks.Store{a, b}[client%2], rec.Stamp(), c)
		if errors.Is(err, mcptasks.ErrNotFound) { // purging must make no difference to anybody
			if _, err := a.Purge(ctx, 10); err != nil {
				return got, err
			}
		}
		return got, err
	})
}

func callStore(ctx context.Context, store mcptasks.Store, held mcptasks.Stamp, c call) (reply, error) {
	var rec mcptasks.Record
	var err error
	switch c.verb {
	case journal:
		entries, err := store.Journal(ctx, namespace, held.ID, 0)
		return reply{marks: string(bytes.Join(entries, nil))}, err
	case renew:
		renewed, err := store.Renew(ctx, namespace, []mcptasks.Stamp{held}, time.Hour)
		if len(renewed) == 0 {
			return reply{refused: true}, err
		}
		return reply{version: renewed[0].Version}, err
	case get, getLate:
		rec, err = store.Get(ctx, namespace, held.ID)
	default:
		rec, err = store.Update(ctx, namespace, held.ID, c.edit)
	}
	return reply{status: rec.Status, version: rec.Version, marks: string(rec.State)}, err
}

// edit writes the call's mark to both the record and its journal.
func (c call) edit(e *mcptasks.Edit) error {
	rec := &e.Record
	if rec.Phase == mcptasks.PhaseEnded {
		return mcptasks.ErrEnded
	}
	rec.State, e.Append = []byte(string(rec.State)+c.mark), [][]byte{[]byte(c.mark)}
	if c.verb == answer {
		return nil
	}
	rec.Phase, rec.Status, rec.DueAt = mcptasks.PhaseEnded, mcp.TaskStatusCompleted, e.Now.Add(retentions[c.life])
	rec.Epoch++
	if c.verb == cancel {
		rec.Status = mcp.TaskStatusCancelled
	}
	return nil
}
