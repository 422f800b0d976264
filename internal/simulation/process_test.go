package simulation

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/async"
	"github.com/mcptasks/mcptasks/internal/faulty"
)

// A process is a manager with the plan's tool and its own way to the store.
type process struct {
	world *world
	index int
	// release is that of its code, which words some questions in its own way.
	release int
	tool    string
	cable   *faulty.Store
	tasks   *mcptasks.Manager
	client  func() *mcptasks.Client
	// A troubled process has had a fault of its own, and so may lose its tasks. What a
	// dead one does has no effect.
	troubled, leaving, dead atomic.Bool

	// The world's lock guards these.
	stalled time.Time
	events  []mcptasks.Event
}

func (p *process) String() string { return fmt.Sprint("process ", p.index) }

func newProcess(w *world, index int) *process {
	p := &process{world: w, index: index, release: 1 + index%2, cable: faulty.Wrap(w.store)}
	p.cable.Inflict(p.reach)
	p.cable.Inflict(func(ctx context.Context, call func() error) error {
		return p.reach(ctx, func() error { return w.write(ctx, p, call) })
	}, "Update")
	p.tasks = mcptasks.New(append(w.options(p.cable), mcptasks.WithHook(p.hear), mcptasks.WithSavedContext(w.save, w.restore))...)

	opts := []mcptasks.ToolOption{
		mcptasks.Resumable(), mcptasks.After(w.After), mcptasks.Concurrency(w.Places, 0), mcptasks.ToolLimits(mcptasks.Limits{InputWait: w.InputWait}),
	}
	if p.tool = "tool"; w.Changes { // either may follow the other
		names := []string{"tool", "renamed"}
		p.tool, opts = names[p.release-1], append(opts, mcptasks.FormerNames(names[2-p.release]),
			mcptasks.ToolLimits(mcptasks.Limits{InputWait: w.InputWait * time.Duration(p.release)}))
	}
	if w.ParkAfter > 0 && (!w.Changes || p.release == 1) {
		opts = append(opts, mcptasks.ParkAfter(w.ParkAfter))
	}
	if w.OnEnd {
		opts = append(opts, mcptasks.OnEnd(p.onEnd))
	}
	s := server.NewMCPServer("simulation", "1", mcptasks.WithTasks(p.tasks))
	s.AddTools(p.tasks.Tool(mcp.NewTool(p.tool), p.handle, opts...))
	connect := sync.OnceValue(func() *mcptasks.Client {
		c := mcptasks.NewClient(p.tasks.InProcess(s), client.WithProtocolVersion("2026-07-28"))
		var hello mcp.InitializeRequest
		hello.Params.Capabilities.Elicitation = &mcp.ElicitationCapability{}
		_ = c.Start(w.ctx) // its first request would fail
		_, _ = c.Initialize(w.ctx, hello)
		context.AfterFunc(w.ctx, func() { _ = c.Close() })
		return c
	})
	connecting := async.NewLock() // fake time would stand still while a goroutine waited on the Once
	p.client = func() *mcptasks.Client {
		connecting.Take()
		defer connecting.Release()
		return connect()
	}
	return p
}

// reach is the fault of every call of the store.
func (p *process) reach(ctx context.Context, call func() error) error {
	p.world.mu.Lock()
	wait := max(time.Until(p.stalled), time.Until(p.world.stalled))
	p.world.mu.Unlock()
	if wait > 0 && !async.Sleep(ctx, wait, nil) {
		return ctx.Err()
	}
	if p.dead.Load() {
		return faulty.ErrInjected
	}
	return call()
}

func (p *process) handle(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	w := p.world
	w.handlers.Add(1)
	defer w.handlers.Add(-1)
	w.mu.Lock()
	w.busy = p
	w.mu.Unlock()
	a := &attempt{task: ctx.Value(taskKey{}).(*task), ctx: ctx, process: p}
	a.ledger.notef("an attempt begins in %s", p)
	w.checkPlaces(a)
	defer func() { a.ledger.notef("the attempt in %s returns, with the cause %v", p, context.Cause(ctx)) }()
	return a.handle()
}

// taskKey finds the task of a request, and so of its saved context.
type taskKey struct{}

func (w *world) save(ctx context.Context) ([]byte, error) {
	return []byte{byte(slices.Index(w.tasks, ctx.Value(taskKey{}).(*task)))}, nil
}

func (w *world) restore(ctx context.Context, saved []byte) (context.Context, error) {
	return context.WithValue(ctx, taskKey{}, w.tasks[saved[0]]), nil
}

func (p *process) onEnd(ctx context.Context, ended mcptasks.Task, steps map[string]json.RawMessage) error {
	return ctx.Value(taskKey{}).(*task).onEnd(ctx, p, ended, steps)
}

func (p *process) hear(_ context.Context, e mcptasks.Event) {
	p.world.mu.Lock()
	defer p.world.mu.Unlock()
	p.events = append(p.events, e)
}

func (p *process) shutDown(patience time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_ = p.tasks.Shutdown(ctx) // a step may outlast it
	p.dead.Store(true)
}

// kill is a crash. The manager is then shut down only to end its goroutines.
func (p *process) kill() {
	if !p.dead.Swap(true) {
		p.cable.Deafen(true)
		go p.shutDown(0)
	}
}
