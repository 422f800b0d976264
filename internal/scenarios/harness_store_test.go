package scenarios

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/faulty"
)

// newTroubledWorld returns a world on a memory store that can be given faults.
func newTroubledWorld(t *testing.T, options ...any) (*world, *faulty.Store) {
	store := faulty.Wrap(mcptasks.NewMemoryStore(1 << 30))
	return newWorld(t, append(options, mcptasks.WithStore(store))...), store
}

var storeFaults = map[string]faulty.Fault{"fails": faulty.Fails, "stalls": faulty.Stalls, "loses its reply": faulty.LosesReply}

// underEachFault runs a test for each way in which a store can let the manager down.
func underEachFault(t *testing.T, test func(*testing.T, faulty.Fault)) {
	for name, fault := range storeFaults {
		bubble(t, "the store "+name, func(t *testing.T) { test(t, fault) })
	}
}

func requireUnavailable(t *testing.T, reply message) {
	t.Helper()
	require.Equal(t, obj{"code": -32603.0, "message": "the task store is unavailable"}, reply.at("error"), reply.raw)
}

// A cluster is replicas on one store, whose tool "job" submits, asks for an age,
// waits 100 s, and says for example "job-1 for 7".
type cluster struct {
	t       *testing.T
	store   mcptasks.Store
	effects list[string]
}

// A replica is one world of a cluster, with its own way to the store and a peer.
type replica struct {
	*world
	cable *faulty.Store
	p     *peer
}

func newCluster(t *testing.T) *cluster {
	return &cluster{t: t, store: mcptasks.NewMemoryStore(1 << 30)}
}

func (c *cluster) add(options ...any) replica {
	r := replica{cable: faulty.Wrap(c.store)}
	r.world = newWorld(c.t, append(options, mcptasks.WithStore(r.cable))...)
	r.simple("job", func(ctx context.Context) (*mcp.CallToolResult, error) {
		job, err := mcptasks.Step(ctx, "submit", func(context.Context) (string, error) {
			c.effects.add("submit")
			return fmt.Sprint("job-", len(c.effects.all())), nil
		})
		if err != nil {
			return nil, err
		}
		answer, err := mcptasks.Elicit(ctx, "age", ageForm)
		if err != nil {
			return nil, err
		}
		select {
		case <-time.After(100 * time.Second):
		case <-ctx.Done():
			r.causes <- context.Cause(ctx)
			return mcp.NewToolResultError("interrupted"), nil
		}
		_, err = mcptasks.Step(ctx, "collect", func(context.Context) (bool, error) { c.effects.add("collect"); return true, nil })
		if err != nil {
			r.causes <- err
			return nil, err
		}
		return text("%s for %v", job, answer.Content.(obj)["age"])
	}, mcptasks.Resumable())
	r.p = r.peer(modern).as("ann")
	return r
}

// startAnswered starts a job and answers its question.
func (r replica) startAnswered() string {
	id := r.p.start("job", nil)
	pass(0)
	require.Zero(r.t, r.p.update(id, obj{"age": age(7)}).code())
	pass(0)
	return id
}
