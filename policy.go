package mcptasks

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
)

// A policy says when a call of a tool becomes a task.
type policy struct {
	// after is 0 for at once, and Unlimited if only the handler decides.
	after     time.Duration
	resumable bool
	// promoted marks a tool that was not written with tasks in mind.
	promoted bool
	// join is nil unless repeated calls join.
	join *joinRule

	// parkAfter is zero for never, and places zero for no limit.
	parkAfter time.Duration
	places    Quota
	onEnd     endFunc
	// limits is nil if they are the manager's.
	limits *Limits
	// formerNames are the tool's, and renamed marks a task that was made under one.
	formerNames []string
	renamed     bool
}

// A ToolOption sets the policy of a task tool; see [Manager.Tool].
type ToolOption func(*policy)

// After makes a call a task only if it is still running after d. A quicker call
// gets a plain result and stores nothing.
func After(d time.Duration) ToolOption {
	if d < 0 {
		panic(fmt.Sprintf("mcptasks: After needs a duration that is not negative, not %v", d))
	}
	return func(p *policy) { p.after = d }
}

// OnDetach makes a call a task only when its handler calls [Detach] or asks a
// question through the task. Until then, an input-required result goes back on
// the original request.
func OnDetach() ToolOption { return After(Unlimited) }

// Resumable lets a task outlive its process. After a crash or a shutdown its
// handler runs again from the top, here or elsewhere, and finished steps and given
// answers are replayed. Put every effect inside a [Step].
func Resumable() ToolOption {
	return func(p *policy) { p.resumable = true }
}

// ParkAfter lets a task of a resumable tool give up its goroutine, lease and worker
// once its handler has done nothing but wait for d: in [Sleep], [Await], [Elicit] or
// a pause of [Retry], and outside any step. The wait then returns [ErrParked], which
// the handler should return, and it runs again from the top when there is something
// to do. Work on another goroutine keeps the task from parking only if it is in a [Step].
func ParkAfter(d time.Duration) ToolOption {
	if d < 0 {
		panic(fmt.Sprintf("mcptasks: ParkAfter needs a duration that is not negative, not %v", d))
	}
	return func(p *policy) { p.parkAfter = max(d, 10*time.Millisecond) } // time to get from one step to the next
}

// Concurrency limits how many tasks of a resumable tool run at once, over all
// replicas: in all, and for one owner. Zero is no limit. Each call gets its handle at
// once and is run by a worker, with no request behind it, when there is a place.
// Owners take turns, and one owner's tasks start in order. A parked task holds no place.
func Concurrency(total, perOwner int) ToolOption {
	if total < 0 || perOwner < 0 {
		panic(fmt.Sprintf("mcptasks: Concurrency needs counts that are not negative, not %d and %d", total, perOwner))
	}
	return func(p *policy) {
		p.places = Quota{}
		if total > 0 || perOwner > 0 {
			p.places = Quota{Total: min(cmp.Or(total, maxCount), maxCount), PerOwner: min(cmp.Or(perOwner, maxCount), maxCount)}
		}
	}
}

// ToolLimits gives one tool a Retention, RunTime or InputWait of its own. A field
// left zero is the manager's, and it panics if any other is set.
func ToolLimits(limits Limits) ToolOption {
	checked := Limits{Retention: limits.Retention, RunTime: limits.RunTime, InputWait: limits.InputWait}
	if checked != limits {
		panic("mcptasks: ToolLimits takes only Retention, RunTime and InputWait; give the rest to WithLimits")
	}
	if err := checked.applyDefaults(); err != nil {
		panic(fmt.Sprintf("mcptasks: ToolLimits: %v", err))
	}
	return func(p *policy) { p.limits = &limits }
}

// FormerNames lets a tool that has been renamed resume the tasks, and run the end
// functions, of calls made under its earlier names. Give the oldest first: calls join
// under that one. [Concurrency] counts the tasks of each name apart.
func FormerNames(names ...string) ToolOption {
	return func(p *policy) { p.formerNames = append(p.formerNames, names...) }
}

// complete fills in what is left to the manager's limits, and checks that the options
// go together and with the store.
func (p *policy) complete(limits Limits, indexed bool) error {
	if own := p.limits; own != nil {
		if own.Retention != 0 {
			limits.spare = false
		}
		limits.Retention, limits.InputWait = cmp.Or(own.Retention, limits.Retention), cmp.Or(own.InputWait, limits.InputWait)
		limits.RunTime = cmp.Or(own.RunTime, limits.RunTime)
		_ = limits.applyDefaults() // for times that count as unlimited; both have been checked
		p.limits = &limits
	}
	const needsCatalog = ", which needs a store that is a mcptasks.Catalog, such as the default one or those of packages sqlite and postgres"
	switch limited := (p.places != Quota{}); {
	case !p.resumable && (limited || p.parkAfter > 0):
		return errors.New("has ParkAfter or Concurrency, and so must be Resumable")
	case p.join != nil && !indexed:
		return errors.New("joins calls" + needsCatalog)
	case limited && !indexed:
		return errors.New("has Concurrency" + needsCatalog)
	}
	return nil
}

// placeNote is the status message of a task that waits for a place.
func (p *policy) placeNote() string {
	var limits []string
	if n := p.places.Total; n > 0 && n < maxCount {
		limits = append(limits, fmt.Sprintf("%d at once", n))
	}
	if n := p.places.PerOwner; n > 0 && n < maxCount {
		limits = append(limits, fmt.Sprintf("%d at once for one owner", n))
	}
	if limits == nil {
		return ""
	}
	return "queued: waiting for a place, since this tool runs at most " + strings.Join(limits, ", and ")
}
