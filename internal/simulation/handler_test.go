package simulation

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/internal/async"
)

// An attempt interprets a program once, as its task's handler.
type attempt struct {
	*task
	ctx     context.Context // the handler's
	process *process
	// told is set once a step or a wait has said that the attempt is over.
	told atomic.Bool
}

// A spot is where in its program an attempt is.
type spot struct {
	// turns holds those of the loops around it, and tries those of the steps.
	turns, tries string
	// lane tells goroutines apart.
	lane int
	// alias is what a release adds to the name of a step.
	alias string
}

// A lesson is what a piece of a handler learned: in words that are the same in each run,
// and the last error that it handled.
type lesson struct {
	text string
	err  error
}

func together(lessons ...lesson) (all lesson) {
	for _, l := range lessons {
		all.text += l.text + ";"
		if l.err != nil {
			all.err = l.err
		}
	}
	return all
}

func (a *attempt) handle() (*mcp.CallToolResult, error) {
	var lessons []lesson
	for i, n := range a.program.children {
		lessons = append(lessons, a.run(a.ctx, n, spot{}))
		if !a.over() {
			mcptasks.Progress(a.ctx, float64(i+1), 0, "")
		}
	}
	return mcp.NewToolResultText(together(lessons...).text), a.reasonToReturn()
}

// over reports whether what the attempt learns and does no longer counts.
func (a *attempt) over() bool { return a.ctx.Err() != nil || a.told.Load() || a.process.dead.Load() }

func (a *attempt) reasonToReturn() error {
	if a.world.Careless || !a.over() {
		return nil
	}
	return mcptasks.ErrShutdown
}

func (a *attempt) run(ctx context.Context, n *node, at spot) lesson {
	if err := a.reasonToReturn(); err != nil {
		return lesson{err: err}
	}
	switch n.kind {
	case parallel:
		lessons := make([]lesson, len(n.children))
		var lanes sync.WaitGroup
		for i, child := range n.children {
			lanes.Go(func() { lessons[i] = a.run(ctx, child, spot{turns: at.turns, tries: at.tries, lane: child.id}) })
		}
		lanes.Wait()
		return together(lessons...)
	case loop:
		var lessons []lesson
		for turn := range n.count {
			lessons = append(lessons, a.inside(ctx, n, spot{turns: fmt.Sprint(at.turns, ".", turn), tries: at.tries, lane: at.lane}))
		}
		return together(lessons...)
	case branch:
		first := a.run(ctx, n.children[0], at)
		return together(first, a.run(ctx, n.children[1+crc32.ChecksumIEEE([]byte(first.text))%2], at))
	case race:
		return a.race(ctx, n, at)
	case step:
		return a.step(ctx, n, at)
	case retry:
		return a.retry(ctx, n, at)
	case overrun:
		return a.overrun(ctx, n, at)
	case sleep:
		return a.sleep(ctx, n, at)
	case question:
		return a.question(ctx, n, at)
	case await:
		return a.await(ctx, n, at)
	}
	return a.inside(ctx, n, at)
}

func (a *attempt) inside(ctx context.Context, n *node, at spot) lesson {
	var lessons []lesson
	for _, child := range n.children {
		lessons = append(lessons, a.run(ctx, child, at))
	}
	return together(lessons...)
}

// name is the same in each try of the steps around a node, and visit is not.
func (at spot) name(n *node) string  { return fmt.Sprint(n.kind, n.id, at.turns, at.alias) }
func (at spot) visit(n *node) string { return at.name(n) + at.tries }
func (at spot) inTry(try int) spot {
	return spot{at.turns, fmt.Sprint(at.tries, "/", try), at.lane, at.alias}
}

// learn enters in the ledger what a step or a wait returned. Its mark may differ from
// run to run, but not from attempt to attempt.
func (a *attempt) learn(visit, text, mark string, err error) lesson {
	if err != nil {
		text, mark = examine(err), ""
	}
	if errors.Is(err, mcptasks.ErrShutdown) || errors.Is(err, mcptasks.ErrCancelled) || errors.Is(err, mcptasks.ErrEnded) {
		a.told.Store(true)
	}
	if !a.over() {
		a.ledger.learned(visit, text+mark)
	}
	return lesson{text, err}
}

var errDeclined = errors.New("declined")

type quotaError struct{ Left int }

func (e *quotaError) Error() string { return "over quota" }

// examine says all that a handler can find out about an error.
func examine(err error) string {
	found := "error " + err.Error()
	for _, sentinel := range []error{errDeclined, fs.ErrNotExist, context.Canceled, context.DeadlineExceeded, mcptasks.ErrNoSignal, mcptasks.ErrNoAnswer} {
		if errors.Is(err, sentinel) {
			found += ", is " + sentinel.Error()
		}
	}
	if quota := (*quotaError)(nil); errors.As(err, &quota) {
		found += fmt.Sprint(", has left ", quota.Left)
	}
	if path := (*fs.PathError)(nil); errors.As(err, &path) {
		found += ", has path " + path.Path
	}
	return found
}

// failure is that of a try of a step, inside which another error may have been handled.
func failure(n *node, try int, inner error) error {
	if inner != nil && n.variant%3 > 0 {
		return fmt.Errorf("within %d: %w", n.id, inner)
	}
	return []error{
		errDeclined,
		fmt.Errorf("charge: %w", &quotaError{Left: try}),
		errors.Join(errDeclined, &fs.PathError{Op: "open", Path: "a file", Err: fs.ErrNotExist}),
		mcptasks.RetryAfter(&quotaError{Left: n.id}, 2*pause),
		mcptasks.Permanent(errDeclined),
	}[(n.variant+try)%5]
}

// A product is a step's value. Run counts all runs of the task's steps.
type product struct {
	Text string
	Run  int
	Big  any
	// Bulk makes some too large to be kept in memory until they are replayed.
	Bulk string
}

// perform is the body of one try of a step.
func (a *attempt) perform(ctx context.Context, n *node, at spot, try int) (product, error) {
	at = at.inTry(try)
	run := a.ledger.began(a, at.name(n), at.visit(n))
	inner := a.inside(ctx, n, at)
	if err := a.reasonToReturn(); err != nil {
		return product{}, err
	}
	switch {
	case n.timeout > 0 && try <= n.failures:
		<-ctx.Done()
		return product{}, ctx.Err()
	case n.timeout > 0 || n.variant%2 == 0:
		time.Sleep(n.takes) // whatever happens
	case !async.Sleep(ctx, n.takes, nil):
		return product{}, ctx.Err()
	}
	if try <= n.failures {
		return product{}, failure(n, try, inner.err)
	}
	a.ledger.finished(a, at.name(n))
	return product{Text: strings.TrimSuffix(at.name(n), at.alias) + "(" + inner.text + ")", Run: run, Big: int64(1<<53 + 1), Bulk: strings.Repeat("x", n.variant/55*1100)}, nil
}

func (a *attempt) learnStep(n *node, at spot, visit string, p product, err error) lesson {
	if err == nil {
		a.ledger.returned(at.name(n))
	}
	return a.learn(visit, fmt.Sprint(p.Text, p.Big, len(p.Bulk)), fmt.Sprint(" from run ", p.Run), err)
}

func (a *attempt) step(ctx context.Context, n *node, at spot) lesson {
	if a.changed() && n.children == nil && n.variant%5 == 0 {
		at.alias = " renamed"
	}
	var lessons []lesson
	for try := 1; try <= n.count && a.reasonToReturn() == nil; try++ {
		p, err := a.tryStep(ctx, n, at, try)
		lessons = append(lessons, a.learnStep(n, at, at.inTry(try).visit(n), p, err))
		if err == nil {
			break
		}
	}
	return together(lessons...)
}

// tryStep makes one try. Some steps panic instead of failing, and their handler recovers.
func (a *attempt) tryStep(ctx context.Context, n *node, at spot, try int) (_ product, err error) {
	defer func() {
		switch value := recover().(type) {
		case error:
			err = fmt.Errorf("it panicked: %w", value)
		case string:
			err = errors.New("it panicked and said " + value)
		default:
			return
		}
		// It is recorded by the clock, or else with the next entry. A task that may park must do nothing slow outside a step.
		if n.variant%2 == 0 && a.world.ParkAfter == 0 {
			time.Sleep(time.Second / 10)
		}
		err = cmp.Or(mcptasks.Sleep(context.WithoutCancel(ctx), "after the panic of "+at.inTry(try).visit(n), 0), err)
	}()
	return mcptasks.Step(ctx, at.name(n), func(ctx context.Context) (product, error) {
		p, err := a.perform(ctx, n, at, try)
		switch {
		case err == nil || a.over() || n.variant%7 > 2:
		case n.variant%7 == 0:
			panic(err.Error())
		default:
			panic(err)
		}
		return p, err
	})
}

// changed reports whether the attempt runs the release that has other options and names.
func (a *attempt) changed() bool { return a.world.Changes && a.process.release == 2 }

// pause is the least between two tries of a Retry.
const pause = 400 * time.Millisecond

func (a *attempt) retry(ctx context.Context, n *node, at spot) lesson {
	backoff := mcptasks.Backoff{Tries: n.count, First: pause, Timeout: n.timeout}
	if a.changed() {
		backoff = mcptasks.Backoff{Tries: 1 + (n.count+n.variant%2)%3, First: 2 * pause, Timeout: 3 * n.timeout}
	}
	p, err := mcptasks.Retry(ctx, at.name(n), backoff, func(ctx context.Context) (product, error) {
		try := mcptasks.TryNumber(ctx)
		if before := at.inTry(try - 1).visit(n); try > 1 && !a.over() {
			a.ledger.learned(before, "a failure")
			a.ledger.lasted(before, pause)
		}
		defer a.ledger.startClock(at.inTry(try).visit(n))
		return a.perform(ctx, n, at, try)
	})
	return a.learnStep(n, at, at.visit(n), p, err)
}

// endless is a step or a wait that goes on until its context ends.
func (a *attempt) endless(ctx context.Context, n *node, at spot) lesson {
	var err error
	switch variant := n.variant % 4; {
	case variant == 0:
		_, err = mcptasks.Step(ctx, at.name(n), func(ctx context.Context) (bool, error) {
			a.ledger.began(a, at.name(n), at.visit(n))
			<-ctx.Done()
			return false, ctx.Err()
		})
	case variant == 1:
		_, err = mcptasks.Await[string](ctx, at.name(n), mcptasks.Unlimited)
	case variant == 2 && a.world.InputWait == 0:
		_, err = mcptasks.Elicit(ctx, "confirm", form(query{Text: at.visit(n), Never: true}))
	default:
		err = mcptasks.Sleep(ctx, at.name(n), time.Hour)
	}
	return a.learn(at.visit(n), "it ended", "", err)
}

func (a *attempt) overrun(ctx context.Context, n *node, at spot) lesson {
	ctx, cancel := context.WithTimeout(ctx, n.timeout)
	defer cancel()
	return a.endless(ctx, n, at)
}

func (a *attempt) race(ctx context.Context, n *node, at spot) lesson {
	racing, cancel := context.WithCancel(ctx)
	loser := make(chan lesson)
	go func() { loser <- a.endless(racing, n, at) }()
	winner := a.inside(ctx, n, at)
	cancel()
	return together(winner, <-loser)
}

func (a *attempt) sleep(ctx context.Context, n *node, at spot) lesson {
	a.ledger.startClock(at.visit(n))
	began := time.Now()
	length := n.takes
	if a.changed() {
		length *= 3
	}
	err := mcptasks.Sleep(ctx, fmt.Sprint("nap in lane ", at.lane), length)
	if took := time.Since(began); a.model != nil && took > n.takes {
		a.ledger.failf("%s took %v with nothing wrong", at.visit(n), took)
	}
	if err == nil && !a.over() {
		a.ledger.lasted(at.visit(n), n.takes)
	}
	return a.learn(at.visit(n), "slept", "", err)
}

// A query is the message of a question, which tells the user how to treat it.
type query struct {
	Text    string
	Release int           `json:",omitempty"`
	Takes   time.Duration `json:",omitempty"`
	// Timed marks one whose answer may come too late, and whose Text is its visit.
	Timed bool `json:",omitempty"`
	Never bool `json:",omitempty"`
}

func form(q query) mcp.ElicitationParams {
	message, _ := json.Marshal(q)
	return mcp.ElicitationParams{Message: string(message), RequestedSchema: json.RawMessage(`{"type":"object"}`)}
}

func (a *attempt) question(ctx context.Context, n *node, at spot) lesson {
	visit := at.visit(n)
	q := query{Text: visit, Takes: n.takes}
	switch {
	case n.timeout > 0 || a.world.InputWait > 0:
		q.Timed, q.Takes = true, n.takes*time.Duration(1+n.variant%3)
	case n.variant%3 == 0: // the same as others
		q = query{Text: fmt.Sprint("lane ", at.lane), Takes: time.Second}
	case n.variant%3 == 1:
		q.Release = a.process.release
	}
	if n.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, n.timeout)
		defer cancel()
	}
	asked := form(q)
	answer, err := mcptasks.Elicit(ctx, []string{"confirm", "confirm", "confirm", "pick"}[n.variant%4], asked)
	if err != nil {
		return a.learn(visit, "", "", err)
	}
	content, _ := answer.Content.(map[string]any)
	a.ledger.cameInTime(visit)
	if content["to"] != asked.Message {
		a.ledger.failf("%s asked %s, and got the answer to %s", visit, asked.Message, content["to"])
	}
	if !a.over() {
		a.ledger.used(fmt.Sprint("the answer to ", content["key"]), visit)
	}
	return a.learn(fmt.Sprint(visit, strings.Repeat("'", q.Release)), "yes to "+q.Text, fmt.Sprint(" under ", content["key"]), nil)
}

func (a *attempt) await(ctx context.Context, n *node, at spot) lesson {
	visit, name, timeout := at.visit(n), fmt.Sprint("signal", n.id), mcptasks.Unlimited
	if n.timeout > 0 { // a signal that comes too late must not be taken for the next
		name = visit
	}
	if !a.over() && a.ledger.first("order "+visit) {
		a.world.actors.Go(func() { a.send(n, name, visit) })
	}
	lessons := []lesson{a.inside(ctx, n, at)}
	if n.timeout > 0 && n.variant%2 == 0 {
		if timeout = n.timeout; a.changed() {
			timeout *= 3
		}
	} else if n.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, n.timeout)
		defer cancel()
	}
	for i := 0; i < n.count && a.reasonToReturn() == nil; i++ {
		want := fmt.Sprint(visit, "#", i)
		got, err := mcptasks.Await[string](ctx, name, timeout)
		if err == nil {
			a.ledger.cameInTime(visit)
		}
		if err == nil && got != want && !a.over() {
			a.ledger.failf("the signal %s came in the place of %s", got, want)
		}
		lessons = append(lessons, a.learn(want, got, "", err))
	}
	return together(lessons...)
}
