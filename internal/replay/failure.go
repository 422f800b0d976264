package replay

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"sync"

	"github.com/mcptasks/mcptasks/internal/exact"
	"github.com/mcptasks/mcptasks/internal/lazymap"
	"github.com/mcptasks/mcptasks/internal/task"
)

// A failure is a step's error, and answers [errors.Is] and [errors.As] the same in every attempt.
//
// Only the original knows which errors it is: it may have an Is method, or be one of two sentinels
// with the same text. So while there is one it answers, and an answer that the record would get wrong
// goes into the journal as a verdict. What errors.As finds cannot be kept that way, so that always
// comes from the record.
type failure struct {
	replay   *Replay
	id, step string
	recorded *exact.Error
	original error

	mu sync.Mutex
	// asked holds the targets of Is by name, in the order in which they first came.
	asked map[string][]error
}

// maxLookalikes bounds the targets of one name that a failure tells apart.
const maxLookalikes = 100

func (f *failure) Error() string { return f.recorded.Text }

// Recorded lets a step that returns f record what f stands for.
func (f *failure) Recorded() *exact.Error { return f.recorded }

func (f *failure) Is(target error) bool {
	r, guess := f.replay, errors.Is(f.recorded, target)
	key, first := f.keyFor(target)
	if f.original == nil {
		if e, _ := r.journal.peek(task.VerdictKey(f.id, key)); e != nil { // a read fails only when the attempt is over
			return e.Verdict.Is
		}
		return guess
	}
	is := errors.Is(f.original, target)
	if is != guess && first && r.ctx.Err() == nil {
		_ = r.record(&task.Entry{Verdict: &task.Verdict{Of: f.id, Target: key, Is: is}}) // or else no step will begin that rests on it
	}
	if is && !guess {
		r.env.Monitor.WarnOnce(fmt.Sprintf("a step's error of type %T claims to be %q by a method, which a later attempt cannot call; "+
			"name that sentinel in WithSentinels, in case a crash comes before the handler has asked", f.original, target))
	}
	return is
}

// keyFor names a target by its type and text, and by how many lookalikes were asked about before it.
func (f *failure) keyFor(target error) (key string, first bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	name := exact.Name(target)
	lookalikes := f.asked[name]
	i := slices.IndexFunc(lookalikes, func(other error) bool {
		return !reflect.ValueOf(other).Comparable() || other == target //nolint:errorlint // this very one
	})
	if first = i < 0 && len(lookalikes) < maxLookalikes; first {
		i = len(lookalikes)
		lazymap.Put(&f.asked, name, append(lookalikes, target))
	}
	return task.Digest(name, strconv.Itoa(i)), first
}

func (f *failure) As(target any) bool {
	found, wanted := errors.As(f.recorded, target), reflect.TypeOf(target).Elem()
	whole := reflect.New(wanted)
	if f.original == nil || !errors.As(f.original, whole.Interface()) {
		return found
	}
	if wanted.Kind() == reflect.Interface {
		if !found {
			f.cannotReplay(fmt.Sprintf("a later attempt could not find the interface %v in it", wanted))
		}
		return found
	}
	switch field, inMethods := exact.Lost(whole.Elem()); {
	case inMethods:
		f.cannotReplay(fmt.Sprintf("the methods of %v rest on the field %s, which cannot be recorded", wanted, field))
	case field != "":
		f.replay.env.Monitor.WarnOnce("a step's error loses the unexported field " + field + "; export it, or look at the error inside the step")
	}
	return found
}

// cannotReplay fails the task now, rather than let a later attempt take another way.
func (f *failure) cannotReplay(why string) {
	if r := f.replay; r.handling.Load() != nil {
		err := fmt.Errorf("errors.As was used on the error of step %q, and %s; look at the error inside the step", f.step, why)
		r.env.Monitor.Logger.Error("mcptasks: a task cannot be replayed", "task", r.ID, "tool", r.Tool, "error", err)
		r.Stop(err, task.End(task.Failure(err.Error())))
	}
}
