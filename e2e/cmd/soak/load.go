package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/e2e/internal/harness"
)

// patience bounds the wait for one task, so that a stuck one is named.
const patience = 2 * time.Minute

// An owner is one identity, with a client for each era.
type owner struct {
	name      string
	clients   map[harness.Era]*harness.Client
	neighbour *owner
}

// A receipt is a task for which the server sent a handle.
type receipt struct {
	id    string
	kind  *kind
	owner *owner
}

func (r receipt) client() *harness.Client { return r.owner.clients[r.kind.era] }

type load struct {
	config
	everyone []*owner
}

func newLoad(ctx context.Context, cfg config, url string) (*load, error) {
	l := &load{config: cfg}
	for i := range cfg.owners {
		o := &owner{name: fmt.Sprint("owner", i), clients: map[harness.Era]*harness.Client{}}
		for _, era := range []harness.Era{harness.Modern, harness.Legacy} {
			o.clients[era] = harness.NewClient(url, harness.WithEra(era), harness.WithBearer(o.name+".soak"))
			if err := o.clients[era].Initialize(ctx); err != nil {
				return nil, err
			}
		}
		l.everyone = append(l.everyone, o)
	}
	for i, o := range l.everyone {
		o.neighbour = l.everyone[(i+1)%cfg.owners]
	}
	return l, nil
}

// warmUp runs each kind once, so that the caches that the server fills on first
// use are part of its starting level.
func (l *load) warmUp(ctx context.Context) error {
	return harness.Each(ctx, len(kinds), len(kinds), func(ctx context.Context, _, i int) error {
		_, err := runTask(ctx, kinds[i], l.everyone[0])
		return err
	})
}

// run starts every task and follows it to its end.
func (l *load) run(ctx context.Context) ([]receipt, error) {
	var mix []*kind
	for _, kind := range kinds {
		for range kind.weight {
			mix = append(mix, kind)
		}
	}
	accepted := make([]receipt, l.tasks)
	return accepted, harness.Each(ctx, l.workers, l.tasks, func(ctx context.Context, _, i int) (err error) {
		random := rand.New(rand.NewPCG(l.seed, uint64(i)))
		accepted[i], err = runTask(ctx, mix[random.IntN(len(mix))], l.everyone[random.IntN(l.owners)])
		return err
	})
}

func runTask(ctx context.Context, kind *kind, owner *owner) (receipt, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	task := receipt{kind: kind, owner: owner}
	handle, err := task.client().Call(ctx, kind.tool, kind.args)
	task.id = handle.ID
	if err == nil && kind.meddle != nil {
		err = kind.meddle(ctx, task)
	}
	if err == nil {
		err = checkEnd(ctx, task)
	}
	if err != nil {
		return task, fmt.Errorf("task %q (%s) of %s: %w", task.id, kind.name, owner.name, err)
	}
	return task, nil
}

// awaitExpiry waits until the server has forgotten every task.
func (l *load) awaitExpiry(ctx context.Context, accepted []receipt) error {
	deadline := time.Now().Add(l.retention + patience)
	return harness.Each(ctx, l.workers, len(accepted), func(ctx context.Context, _, i int) error {
		for task := accepted[i]; ; time.Sleep(500 * time.Millisecond) {
			switch _, err := task.client().Get(ctx, task.id); {
			case isUnknown(err):
				return nil
			case err != nil:
				return err
			case time.Now().After(deadline):
				return fmt.Errorf("task %s (%s) has not expired", task.id, task.kind.name)
			}
		}
	})
}

func isUnknown(err error) bool {
	var refusal *harness.RPCError
	return errors.As(err, &refusal) && refusal.Code == mcp.INVALID_PARAMS
}
