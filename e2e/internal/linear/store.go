package linear

import (
	"bytes"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/driver"
)

const namespace = "linear"

var retentions = map[lifetime]time.Duration{lasting: time.Hour, brief: briefRetention, none: -time.Minute}

// raceStores checks one record through the methods of [driver.Store].
func raceStores(ctx context.Context, random *rand.Rand, a, b driver.Store) error {
	now := time.Now().Truncate(time.Microsecond)
	rec, err := a.Create(ctx, driver.Record{
		ID: uuid.NewString(), Namespace: namespace, Tool: "race", Phase: driver.PhaseHeld, Stage: driver.StageRunning, Epoch: 1,
		Status: mcp.TaskStatusWorking, CreatedAt: now, UpdatedAt: now, DueAt: now.Add(time.Hour),
	}, nil, driver.Quota{Total: 1 << 20})
	if err != nil {
		return err
	}
	var scripts [clients][]call
	for client := range scripts {
		scripts[client] = script(random, client, []verb{get, journal, renew, answer, answer, step, step, write, output}, []lifetime{lasting, brief, none})
	}
	return race(model(newTask, stepStore), scripts, func(client int, c call) (reply, error) {
		got, err := callStore(ctx, []driver.Store{a, b}[client%2], driver.Lease{ID: rec.ID, Epoch: rec.Epoch}, c)
		if errors.Is(err, driver.ErrNotFound) { // purging must make no difference to anybody
			if _, err := a.Purge(ctx, 10); err != nil {
				return got, err
			}
		}
		return got, err
	})
}

func callStore(ctx context.Context, store driver.Store, held driver.Lease, c call) (reply, error) {
	var rec driver.Record
	var err error
	switch c.verb {
	case journal:
		entries, _, err := store.Journal(ctx, namespace, held.ID, 0, math.MaxInt)
		return reply{marks: sortedMarks(strings.Fields(string(bytes.Join(entries, []byte(" ")))))}, err
	case step:
		err := store.AppendJournal(ctx, namespace, held.ID, held.Epoch, []byte(c.mark))
		if errors.Is(err, driver.ErrNotHeld) {
			return reply{refused: true}, nil
		}
		return reply{}, err
	case write:
		// Its epoch is one behind already, so the record's end fences it.
		chunk := driver.Chunk{Offset: int64(c.offset()), Size: 1, Data: []byte(c.mark)}
		return reply{}, store.AppendOutput(ctx, namespace, []driver.NewChunk{{ID: held.ID, Epoch: held.Epoch - 1, Chunk: chunk}})
	case output:
		var got reply
		page, err := store.Output(ctx, namespace, held.ID, 0, math.MaxInt)
		for _, chunk := range page.Chunks {
			got.marks += string(chunk.Data)
		}
		return got, err
	case renew:
		renewed, err := store.Renew(ctx, namespace, []driver.Lease{held}, time.Hour)
		if len(renewed) == 0 {
			return reply{refused: true}, err
		}
		return reply{version: renewed[0].Version}, err
	case get, getLate:
		rec, err = store.Get(ctx, namespace, held.ID)
	default:
		rec, err = store.Update(ctx, namespace, held.ID, c.edit)
	}
	return reply{status: rec.Status, version: rec.Version, marks: string(rec.State), outcome: string(rec.Outcome)}, err
}

// edit writes the call's mark to both the record and its journal.
func (c call) edit(e *driver.Edit) error {
	rec := &e.Record
	if rec.Phase == driver.PhaseEnded {
		return mcptasks.ErrEnded
	}
	rec.State, e.Append = []byte(string(rec.State)+c.mark), [][]byte{[]byte(c.mark)}
	if c.verb == answer {
		return nil
	}
	rec.Phase, rec.Stage, rec.Status = driver.PhaseEnded, driver.StageSucceeded, mcp.TaskStatusCompleted
	rec.DueAt, rec.ExpiresAt, rec.Outcome = time.Time{}, e.Now.Add(retentions[c.life]), []byte(c.mark)
	rec.Epoch++
	if c.verb == cancel {
		rec.Stage, rec.Status = driver.StageCancelled, mcp.TaskStatusCancelled
	}
	return nil
}
