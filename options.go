package mcptasks

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/tracing"

	"github.com/mcptasks/mcptasks/internal/lazymap"
	"github.com/mcptasks/mcptasks/internal/repo"
	"github.com/mcptasks/mcptasks/internal/serve"
	"github.com/mcptasks/mcptasks/internal/task"
)

// An Option configures a [Manager]; see [New].
type Option func(*config)

type config struct {
	store Store
	// privateStore marks the default store, which no other manager can share.
	privateStore bool

	keys      [][]byte
	namespace string
	limits    Limits
	// keptLonger is set if tasks are kept past their retention while there is room.
	keptLonger bool
	lease      time.Duration
	workers    int

	promoted   map[string]time.Duration
	promoteAll *time.Duration
	fallback   serve.FallbackConfig

	owner        serve.OwnerFunc
	ownerHeaders []string
	authorize    func(context.Context, serve.Operation, *task.Task, time.Time) error
	save         func(context.Context) ([]byte, error)
	restore      func(context.Context, []byte) (context.Context, error)
	sentinels    []error

	hooks      []repo.Hook
	logger     *slog.Logger
	tracer     tracing.Tracer
	propagator tracing.Propagator

	problems []error
}

func newConfig(opts []Option) (config, error) {
	c := config{
		lease:    10 * time.Second,
		workers:  10_000,
		logger:   slog.Default(),
		fallback: serve.FallbackConfig{WaitTool: "wait_for_task", CancelTool: "cancel_task"},
	}
	for _, opt := range opts {
		opt(&c)
	}
	c.privateStore = c.store == nil
	if c.privateStore {
		c.store = NewMemoryStore(defaultMemoryBytes)
		c.require(c.workers > 0, "WithWorkers(0) leaves tasks to other processes, so it needs a store that they share; add WithStore")
	}
	c.require(!c.fallback.Off || c.fallback.Wait == 0, "WithFallback and WithoutFallback were both given")
	if !c.store.Durable() && c.limits.Retention == 0 {
		c.limits.Retention, c.keptLonger = time.Hour, true
	}
	err := c.limits.applyDefaults()
	return c, errors.Join(append(c.problems, err)...)
}

func (c *config) require(ok bool, format string, args ...any) {
	if !ok {
		c.problems = append(c.problems, fmt.Errorf(format, args...))
	}
}

// WithLease sets how long a process may be silent before its tasks are taken
// from it. The default is 10 s. A shorter lease recovers sooner from a crash, and
// mistakes a pause for one more often.
func WithLease(d time.Duration) Option {
	return func(c *config) {
		c.require(d >= 100*time.Millisecond && d <= 24*time.Hour, "WithLease needs 100ms to 24h, not %v", d)
		c.lease = d
	}
}

// WithWorkers sets how many queued tasks this process runs at once: those that
// are resumed, handed over, woken, rerun, under [Concurrency], or made on a replica
// that runs no work. The default and the most is 10,000. With 0 this process runs no
// resumable tool, and queues each call of one for other processes.
func WithWorkers(n int) Option {
	return func(c *config) {
		c.require(n >= 0 && n <= 10_000, "WithWorkers needs 0 to 10000, not %d", n)
		c.workers = n
	}
}

// WithPromotion makes a call of the named tools a task once it has run for d, whoever registered
// them. With no names it covers every tool that is not already a task tool. A quicker call gets a
// plain result and stores nothing, unless a 2025-11-25 client asked for a task.
func WithPromotion(d time.Duration, tools ...string) Option {
	return func(c *config) {
		c.require(d >= 0, "WithPromotion needs a duration that is not negative, not %v", d)
		if len(tools) == 0 {
			c.promoteAll = &d
		}
		for _, name := range tools {
			lazymap.Put(&c.promoted, name, d)
		}
	}
}

// WithFallback fixes how long a caller without tasks waits before its model is told the
// task's ID, and how long each call of wait_for_task then waits at most. By default, or if
// d is 0, the first wait is 25 s and the later ones are as long as the host is known to allow.
func WithFallback(d time.Duration) Option {
	return func(c *config) {
		c.require(d == 0 || d >= time.Millisecond, "WithFallback needs 0 or at least 1ms, not %v", d)
		c.fallback.Wait = d
	}
}

// WithoutFallback makes a caller without tasks block until it has its result, and adds no
// tools. Most hosts give up on such a call after a few minutes, which cancels the work.
func WithoutFallback() Option {
	return func(c *config) { c.fallback.Off = true }
}

// WithFallbackTools names the two tools by which a model follows a task, in place of
// wait_for_task and cancel_task. Some agents refuse two servers that have a tool of one name.
func WithFallbackTools(wait, cancel string) Option {
	return func(c *config) {
		c.require(toolName.MatchString(wait) && toolName.MatchString(cancel) && wait != cancel,
			"WithFallbackTools needs two different names of 1 to 60 letters, digits, _ and -, not %q and %q", wait, cancel)
		c.fallback.WaitTool, c.fallback.CancelTool = wait, cancel
	}
}

var toolName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,60}$`)

// WithSavedContext carries context values across a restart. When a resumable
// call becomes a task, save turns what matters in its context into at most
// 64 KiB, which are stored, so leave tokens out. Before a later attempt enters the
// server's hooks and middleware, restore derives its context from the one given.
func WithSavedContext(
	save func(context.Context) ([]byte, error),
	restore func(context.Context, []byte) (context.Context, error),
) Option {
	return func(c *config) {
		c.require(save != nil && restore != nil, "WithSavedContext needs two functions, not nil")
		c.save, c.restore = save, restore
	}
}

// WithSentinels lists sentinel errors that your errors match only through an Is method, as in
// errors.Is(apiErr, ErrDeclined). That method is not available when a step's error is replayed, so
// whether it matches each sentinel is recorded when the step fails. Without this option a match is
// recorded only when the handler calls errors.Is, and a crash before then loses it. A line in the
// log says when the option is needed.
func WithSentinels(sentinels ...error) Option {
	return func(c *config) {
		c.require(!slices.Contains(sentinels, nil), "WithSentinels needs errors, not nil")
		c.sentinels = append(c.sentinels, sentinels...)
	}
}
