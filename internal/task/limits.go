package task

import (
	"fmt"
	"math"
	"time"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// Limits has the fields of mcptasks.Limits, which explains them.
type Limits struct {
	Retention, ClientRetention, RunTime, InputWait       time.Duration
	Unfinished, UnfinishedPerOwner, Attempts             int
	SubscribedTasks, WaitingPerOwner, RequestMemory      int
	AnswerBytes, ResultBytes, MessageBytes, JournalBytes int
	OutputBytes                                          int
	OwnerBytes                                           int64
}

// The limits that are not options.
const (
	MaxSteps         = 10_000
	MaxQuestions     = 10_000 // in a task's life
	MaxOpenQuestions = 100
	MaxSignals       = 1_000 // in a task's life
	MaxSignalBytes   = 64 << 10

	// MaxCount is where counts and sizes are cut, and MaxDuration where times count as
	// Unlimited, so that no sum of them overflows.
	MaxCount    = 1 << 30
	MaxDuration = 100 * 365 * 24 * time.Hour

	Unlimited time.Duration = math.MaxInt64
	// NoLimit is for an entry that a journal must always take.
	NoLimit = math.MaxInt
	// ExtraRetention is how long past its retention a task may stay in memory.
	ExtraRetention = 23 * time.Hour
)

// Quota bounds the unfinished tasks.
func (l *Limits) Quota() driver.Quota {
	return driver.Quota{Total: l.Unfinished, PerOwner: l.UnfinishedPerOwner}
}

// CheckValue judges the encoding of something that is to be stored.
func (l *Limits) CheckValue(what string, data []byte, err error) error {
	if err != nil {
		return fmt.Errorf("the %s cannot be encoded as JSON: %w", what, err)
	}
	if len(data) > l.ResultBytes && wire.RealSize(data) > l.ResultBytes {
		return fmt.Errorf("%w: the %s has %d bytes, and the most is %d", driver.ErrLimit, what, wire.RealSize(data), l.ResultBytes)
	}
	return nil
}

// CheckName accepts text that is short and that any store can keep.
func CheckName(what, name string) error {
	if name == "" || wire.Clip(name, wire.MaxNameBytes) != name {
		return fmt.Errorf("%s must be 1 to %d bytes of UTF-8 without NUL", what, wire.MaxNameBytes)
	}
	return nil
}

// For the three functions below, the zero time means never.

// After returns t plus d.
func After(t time.Time, d time.Duration) time.Time {
	if d > MaxDuration || t.IsZero() {
		return time.Time{}
	}
	return t.Add(d)
}

// Earliest returns the sooner of two times.
func Earliest(a, b time.Time) time.Time {
	if Reached(b, a) || a.IsZero() {
		return b
	}
	return a
}

// Reached reports whether t has come.
func Reached(t, now time.Time) bool { return !t.IsZero() && !t.After(now) }
