package mcptasks

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/mcptasks/mcptasks/internal/task"
)

// Unlimited lifts a time limit in [Limits]. As a task's TTL it means that the
// task never expires.
const Unlimited time.Duration = task.Unlimited

// Limits bounds what callers and handlers can use; see [WithLimits]. A field left zero takes its
// default. No int goes above 2^30. The limits for one owner do not apply to tasks that have no
// owner.
type Limits struct {
	// Retention is how long a task stays readable after it ends. Default 7 days in a
	// database. The memory store by default promises an hour, and keeps a task for a day
	// while it has room.
	Retention time.Duration
	// ClientRetention is the most retention that a 2025-11-25 client gets by
	// asking for a ttl; the least is 1 s. Default 24 h, or Retention if that is longer.
	ClientRetention time.Duration
	// RunTime is how long a task may be unfinished before it fails and its handler's context ends
	// with [ErrTimedOut]. Time spent waiting or parked counts too. It also bounds a call that
	// never becomes a task, unless only [WithPromotion] makes its tool a task tool. Default 24 h.
	RunTime time.Duration
	// InputWait is how long a question waits before the asking call returns
	// [ErrNoAnswer]. Default 1 h.
	InputWait time.Duration

	// Unfinished is the most tasks that have not ended, over all replicas. Past
	// it a new task is refused. Default 10,000.
	Unfinished int
	// UnfinishedPerOwner is the same for one owner. Default 1,000.
	UnfinishedPerOwner int
	// Attempts is how many times in a row a resumable task's process may die, without
	// the task getting any further, before it fails. A hand-over at shutdown does not
	// count, nor a crash that is found to be another task's. Default 5.
	Attempts int
	// SubscribedTasks is the most task IDs in one subscription. Default 1,000.
	SubscribedTasks int
	// WaitingPerOwner is the most subscriptions to tasks, and requests that wait for one, that an
	// owner may have open in one process. Past it another is refused. Default twice
	// UnfinishedPerOwner, and at least 2,000.
	WaitingPerOwner int

	// RequestMemory bounds the memory that the requests of running tasks take up in one process.
	// One owner may take half. A request counts about twice its size if it is text, and 46 times
	// if it is [{"a":1},…]. Past the limit a new task is refused. A resumed task counts too, but
	// is never refused. The default and the most is 1 GiB.
	RequestMemory int
	// AnswerBytes bounds the answers in one update. Default 1 MiB.
	AnswerBytes int
	// ResultBytes bounds each of these: a result, a step's value, and the sum of a task's open
	// questions. Each counts as its JSON, with text at its real size and not as it is escaped.
	// Default 64 MiB.
	ResultBytes int
	// MessageBytes is where a status message is cut. Default 4 KiB.
	MessageBytes int
	// JournalBytes bounds all that one task records: its call, steps, answers and
	// signals. Past it a step, a wait or a signal fails with [ErrLimit]. The default
	// and the most is 1 GiB.
	JournalBytes int
	// OutputBytes is how much of a task's [Output] is kept. Past it the oldest part is dropped, and
	// readers are told how much. Default 64 MiB.
	OutputBytes int
	// OwnerBytes is about the most that one owner keeps in a database. Past it that owner's new
	// tasks are refused, and running ones go on. Default 16 GiB.
	OwnerBytes int64
}

// WithLimits replaces the default limits by the fields of limits that are not
// zero. It may be given once.
func WithLimits(limits Limits) Option {
	return func(c *config) {
		c.require(c.limits == Limits{}, "WithLimits was given twice; put all limits in one")
		c.limits = limits
	}
}

func (l *Limits) applyDefaults() error {
	return errors.Join(
		defaultDuration("Retention", &l.Retention, 7*24*time.Hour),
		defaultDuration("ClientRetention", &l.ClientRetention, max(24*time.Hour, l.Retention)),
		defaultDuration("RunTime", &l.RunTime, 24*time.Hour),
		defaultDuration("InputWait", &l.InputWait, time.Hour),
		defaultCount("Unfinished", &l.Unfinished, 10_000),
		defaultCount("UnfinishedPerOwner", &l.UnfinishedPerOwner, 1_000),
		defaultCount("Attempts", &l.Attempts, 5),
		defaultCount("SubscribedTasks", &l.SubscribedTasks, 1_000),
		defaultCount("WaitingPerOwner", &l.WaitingPerOwner, 2*min(max(l.UnfinishedPerOwner, 1_000), task.MaxCount/2)),
		defaultCount("JournalBytes", &l.JournalBytes, 1<<30),
		defaultCount("OutputBytes", &l.OutputBytes, 64<<20),
		defaultLimit("OwnerBytes", &l.OwnerBytes, 16<<30),
		defaultCount("RequestMemory", &l.RequestMemory, 1<<30),
		defaultCount("AnswerBytes", &l.AnswerBytes, 1<<20),
		defaultCount("ResultBytes", &l.ResultBytes, 64<<20),
		defaultCount("MessageBytes", &l.MessageBytes, 4<<10),
	)
}

func defaultLimit[T int | int64 | time.Duration](name string, limit *T, fallback T) error {
	if *limit < 0 {
		return fmt.Errorf("the limit %s is negative: %v", name, *limit)
	}
	*limit = cmp.Or(*limit, fallback)
	return nil
}

func defaultCount(name string, limit *int, fallback int) error {
	*limit = min(*limit, task.MaxCount)
	return defaultLimit(name, limit, fallback)
}

func defaultDuration(name string, limit *time.Duration, fallback time.Duration) error {
	if *limit > 0 && *limit < time.Millisecond {
		return fmt.Errorf("the limit %s is %v, less than a millisecond; multiply by a unit such as time.Second", name, *limit)
	}
	if *limit > task.MaxDuration {
		*limit = Unlimited
	}
	return defaultLimit(name, limit, fallback)
}
