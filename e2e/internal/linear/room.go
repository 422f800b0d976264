package linear

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/driver"
)

// Each of a few records has an owner of its own. The first two have the same JoinKey.
const records = 4

var (
	unfinishedQuota = driver.Quota{Total: 2, PerOwner: 1}
	placesQuota     = driver.Quota{Total: 1, PerOwner: 1}
)

// raceForRoom checks what a store decides across records: IDs, keys, quotas, places and turns.
// A call's mark is the number of its record.
func raceForRoom(ctx context.Context, random *rand.Rand, a, b driver.Store) error {
	verbs := []verb{create, create, create, take, take, finish, erase, next, count}
	var scripts [clients][]call
	for client := range scripts {
		for range callsPerClient {
			scripts[client] = append(scripts[client], call{verb: verbs[random.IntN(len(verbs))], mark: strconv.Itoa(random.IntN(records))})
		}
	}
	namespace := uuid.NewString()
	return race(model(room{}, stepRoom), scripts, func(client int, c call) (reply, error) {
		got, err := callForRoom(ctx, []driver.Store{a, b}[client%2], namespace, c)
		if errors.Is(err, driver.ErrLimit) {
			return reply{refused: true}, nil
		}
		return got, err
	})
}

func callForRoom(ctx context.Context, store driver.Store, namespace string, c call) (got reply, err error) {
	switch c.verb {
	case create:
		now := time.Now()
		rec := driver.Record{
			ID: c.mark, Namespace: namespace, Owner: c.mark, Tool: "race", CreatedAt: now, UpdatedAt: now,
			Phase: driver.PhaseParked, Stage: driver.StageQueued, Place: driver.PlaceWanted, Epoch: 1,
		}
		if c.mark < "2" {
			rec.JoinKey = "shared"
		}
		if rec, err = store.Create(ctx, rec, nil, unfinishedQuota); errors.Is(err, driver.ErrExists) {
			return reply{marks: rec.ID}, nil
		}
	case take, finish:
		_, err = store.Update(ctx, namespace, c.mark, func(e *driver.Edit) error {
			switch {
			case e.Record.Phase == driver.PhaseEnded:
				return mcptasks.ErrEnded
			case c.verb == take:
				e.Record.Place, e.Places = driver.PlaceTaken, placesQuota
				return nil
			case e.Record.Place == driver.PlaceWanted: // one that is taken stays until the record is erased
				e.Record.Place = driver.PlaceNone
			}
			e.Record.Phase, e.Record.Stage, e.Record.Epoch = driver.PhaseEnded, driver.StageCancelled, 2
			return nil
		})
	case erase:
		err = store.Erase(ctx, namespace, []string{c.mark})
	case next:
		got.marks, err = store.NextInLine(ctx, namespace, "race", 1)
	default:
		var counts []driver.Count
		counts, err = store.Counts(ctx, namespace)
		tasks := map[driver.Stage]int{}
		for _, c := range counts {
			tasks[c.Stage] += c.Tasks
		}
		got.marks = fmt.Sprint(tasks[driver.StageQueued], tasks[driver.StageCancelled])
	}
	return got, err
}

// A room is the state of the specification of several records.
type room struct {
	records [records]struct{ exists, ended, taken bool }
	// line has the marks of those that want a place, in turn.
	line string
}

func (r room) count() (unfinished, ended, taken int) {
	for _, rec := range r.records {
		if rec.ended {
			ended++
		} else if rec.exists {
			unfinished++
		}
		if rec.taken {
			taken++
		}
	}
	return unfinished, ended, taken
}

func stepRoom(r room, c call, _ reply) (room, reply) {
	i, _ := strconv.Atoi(c.mark)
	rec := &r.records[i]
	unfinished, ended, taken := r.count()
	switch c.verb {
	case create:
		switch {
		case rec.exists:
			return r, reply{marks: c.mark}
		case i < 2 && r.records[1-i].exists:
			return r, reply{marks: strconv.Itoa(1 - i)}
		case unfinished == unfinishedQuota.Total:
			return r, reply{refused: true}
		}
		rec.exists, r.line = true, r.line+c.mark
	case take, finish:
		switch {
		case !rec.exists:
			return r, reply{missing: true}
		case rec.ended, c.verb == take && !rec.taken && taken == placesQuota.Total:
			return r, reply{refused: true}
		}
		rec.taken, rec.ended = rec.taken || c.verb == take, c.verb == finish
		r.line = strings.ReplaceAll(r.line, c.mark, "")
	case erase:
		if rec.ended {
			rec.exists, rec.ended, rec.taken = false, false, false
		}
	case next:
		return r, reply{marks: r.line[:min(len(r.line), 1)]}
	default:
		return r, reply{marks: fmt.Sprint(unfinished, ended)}
	}
	return r, reply{}
}
