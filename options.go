package mcptasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/tracing"
)

// An Option configures a [Manager]; see [New].
type Option func(*config)

type config struct {
	store Store
	// privateStore marks the default store, which no other manager can share.
	privateStore bool

	keys      []key
	namespace string
	limits    Limits
	lease     time.Duration
	workers   int

	promotion promotion
	fallback  fallbackConfig

	owner     ownerFunc
	authorize func(context.Context, Operation, Task) error
	save      func(context.Context) ([]byte, error)
	restore   func(context.Context, []byte) (context.Context, error)
	sentinels []error

	hooks      []func(context.Context, Event)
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
		fallback: fallbackConfig{waitTool: "wait_for_task", cancelTool: "cancel_task"},
	}
	for _, opt := range opts {
		opt(&c)
	}
	c.privateStore = c.store == nil
	if c.privateStore {
		c.store = NewMemoryStore(defaultMemoryBytes)
		c.require(c.workers > 0, "WithWorkers(0) leaves tasks to other processes, so it needs a store that they share; add WithStore")
	}
	c.require(!c.fallback.off || c.fallback.wait == 0, "WithFallback and WithoutFallback were both given")
	if _, inMemory := c.store.(*memoryStore); inMemory && c.limits.Retention == 0 {
		c.limits.Retention, c.limits.spare = time.Hour, true
	}
	err := c.limits.applyDefaults()
	return c, errors.Join(append(c.problems, err)...)
}

func (c *config) require(ok bool, format string, args ...any) {
	if !ok {
		c.problems = append(c.problems, fmt.Errorf(format, args...))
	}
}

// WithStore keeps tasks in store. The default is a memory store, whose tasks
// end with the process. Close a store after [Manager.Shutdown].
func WithStore(store Store) Option {
	return func(c *config) {
		c.require(store != nil, "WithStore needs a store, not nil")
		c.store = store
	}
}

// WithNamespace separates this server's tasks from those of other servers that
// share its store. Replicas of one server use the same name. The default is "".
func WithNamespace(name string) Option {
	return func(c *config) {
		if name != "" {
			c.problems = append(c.problems, checkName("a namespace", name))
		}
		c.namespace = name
	}
}

// WithLimits replaces the default limits by the fields of limits that are not
// zero. It may be given once.
func WithLimits(limits Limits) Option {
	return func(c *config) {
		c.require(c.limits == Limits{}, "WithLimits was given twice; put all limits in one")
		c.limits = limits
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

// WithPromotion makes a call of the named tools a task once it has run for d,
// whoever registered them. With no names it covers every tool that has no policy
// of its own. A quicker call gets a plain result and stores nothing, unless a
// 2025-11-25 client asked for a task.
func WithPromotion(d time.Duration, tools ...string) Option {
	return func(c *config) {
		c.require(d >= 0, "WithPromotion needs a duration that is not negative, not %v", d)
		if len(tools) == 0 {
			c.promotion.all = &d
		}
		for _, name := range tools {
			put(&c.promotion.byName, name, d)
		}
	}
}

// WithFallback fixes how long a caller without tasks waits before its model is told the
// task's ID, and how long each call of wait_for_task then waits at most. By default, or if
// d is 0, the first wait is 25 s and the later ones are as long as the host is known to allow.
func WithFallback(d time.Duration) Option {
	return func(c *config) {
		c.require(d == 0 || d >= time.Millisecond, "WithFallback needs 0 or at least 1ms, not %v", d)
		c.fallback.wait = d
	}
}

// WithoutFallback makes a caller without tasks block until it has its result, and adds no
// tools. Most hosts give up on such a call after a few minutes, which cancels the work.
func WithoutFallback() Option {
	return func(c *config) { c.fallback.off = true }
}

// WithFallbackTools names the two tools by which a model follows a task, in place of
// wait_for_task and cancel_task. Some agents refuse two servers that have a tool of one name.
func WithFallbackTools(wait, cancel string) Option {
	return func(c *config) {
		c.require(toolName.MatchString(wait) && toolName.MatchString(cancel) && wait != cancel,
			"WithFallbackTools needs two different names of 1 to 60 letters, digits, _ and -, not %q and %q", wait, cancel)
		c.fallback.waitTool, c.fallback.cancelTool = wait, cancel
	}
}

var toolName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,60}$`)

// WithOwner names the caller of each request, from what HTTP middleware or a
// context function put in its context. A task is private to the name that made
// it. An empty name or an error refuses the request.
//
// By default a task belongs to its session, or else to the credentials in its request's
// headers, or else to whoever holds its ID. [WithOwnerHeaders] needs no function.
func WithOwner(owner func(context.Context) (string, error)) Option {
	return func(c *config) {
		c.require(owner != nil, "WithOwner needs a function, not nil")
		c.require(c.owner == nil, "WithOwner was given twice")
		c.owner = ownerByName(owner)
	}
}

// WithAuthorize checks each operation that an owner attempts on a task, so that
// a token's scopes can be held against the tool that made the task. An error
// refuses the operation, and its text goes to the client. For [OpList] and
// [OpListen] the task is left out instead.
func WithAuthorize(authorize func(ctx context.Context, op Operation, task Task) error) Option {
	return func(c *config) {
		c.require(authorize != nil, "WithAuthorize needs a function, not nil")
		c.require(c.authorize == nil, "WithAuthorize was given twice; make all checks in one function")
		c.authorize = authorize
	}
}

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

// WithHook adds a function that learns of each [Event] that this process
// causes. It is called apart from the task, in order for any one task, and
// concurrently for different ones. Its context ends when [Manager.Shutdown] stops
// waiting.
func WithHook(hook func(context.Context, Event)) Option {
	return func(c *config) {
		c.require(hook != nil, "WithHook needs a function, not nil")
		c.hooks = append(c.hooks, hook)
	}
}

// WithLogger replaces [slog.Default]. Requests and events are logged at the debug
// level, faults at the warning and error levels.
func WithLogger(logger *slog.Logger) Option {
	return func(c *config) {
		c.require(logger != nil, "WithLogger needs a logger, not nil")
		c.logger = logger
	}
}

// WithTracing records a span for each tasks/* request, and one for each attempt
// at a task, as a child of the call that made it, with one for each try of a step.
// The propagator reads trace context from headers or _meta, and carries it across a
// restart. Either may be the one that the server uses; the propagator may be nil.
func WithTracing(tracer tracing.Tracer, propagator tracing.Propagator) Option {
	return func(c *config) {
		c.require(tracer != nil, "WithTracing needs a tracer, not nil")
		c.tracer, c.propagator = tracer, cmp.Or(propagator, tracing.NoopPropagator())
	}
}

// WithSentinels names the errors that others claim to be by an Is method, as in
// errors.Is(apiErr, ErrDeclined). A step's error is asked about each when it is
// recorded, since a later attempt cannot call its methods. Sentinels that are
// returned or wrapped need no naming, nor do those of packages context and fs.
func WithSentinels(sentinels ...error) Option {
	return func(c *config) {
		c.require(!slices.Contains(sentinels, nil), "WithSentinels needs errors, not nil")
		c.sentinels = append(c.sentinels, sentinels...)
	}
}
