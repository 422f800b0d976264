package simulation

import (
	"sync"
	"time"
)

// A ledger is what the outside world knows of one task, over all its attempts. It checks
// each entry against the earlier ones. Any goroutine may use it.
type ledger struct {
	// notef adds a line to the run's story, and failf one that fails the run.
	notef, failf func(format string, args ...any)

	mu sync.Mutex
	// These are by visit; see spot.
	lessons map[string]string
	runners map[string]*attempt
	clocks  map[string]time.Time
	inTime  map[string]bool
	// recorded holds the names of the steps that have returned a value, and done those
	// whose work was done, with where.
	recorded map[string]bool
	done     map[string]*process
	users    map[string]string
	runs     int
}

func newLedger(notef, failf func(string, ...any)) *ledger {
	return &ledger{
		notef: notef, failf: failf, lessons: map[string]string{}, runners: map[string]*attempt{}, clocks: map[string]time.Time{},
		inTime: map[string]bool{}, recorded: map[string]bool{}, done: map[string]*process{}, users: map[string]string{},
	}
}

func (l *ledger) lock() (unlock func()) {
	l.mu.Lock()
	return l.mu.Unlock
}

// learned checks that a handler learns again what it once learned.
func (l *ledger) learned(visit, lesson string) {
	defer l.lock()()
	if before, again := l.lessons[visit]; !again {
		l.notef("%s returns %s", visit, lesson)
		l.lessons[visit] = lesson
	} else if before != lesson {
		l.failf("%s returned\n\t%s, and now\n\t%s", visit, before, lesson)
	}
}

// began checks that a step runs again only if it was in flight in a process that had trouble.
func (l *ledger) began(a *attempt, name, visit string) (run int) {
	defer l.lock()()
	if a.process.dead.Load() {
		return 0
	}
	l.notef("%s begins in %s", visit, a.process)
	_, settled := l.lessons[visit]
	switch before := l.runners[visit]; {
	case settled || l.recorded[name]:
		l.failf("%s runs again, though it had returned", visit)
	case before == a:
		l.failf("%s runs twice in one attempt", visit)
	case before != nil && !before.process.troubled.Load():
		l.failf("%s runs again, though nothing was wrong with %s", visit, before.process)
	}
	l.runners[visit] = a
	l.runs++
	return l.runs
}

func (l *ledger) finished(a *attempt, name string) {
	defer l.lock()()
	if !a.process.dead.Load() {
		l.done[name] = a.process
	}
}

func (l *ledger) returned(name string) {
	defer l.lock()()
	l.recorded[name] = true
}

// used checks that a thing serves only one visit.
func (l *ledger) used(thing, visit string) {
	defer l.lock()()
	if user := l.users[thing]; user != "" && user != visit {
		l.failf("%s went to %s, and now to %s", thing, user, visit)
	}
	l.users[thing] = visit
}

// first reports whether a thing is new.
func (l *ledger) first(thing string) bool {
	defer l.lock()()
	_, seen := l.users[thing]
	l.users[thing] = ""
	return !seen
}

// cameInTime notes that a visit got its answer or signal.
func (l *ledger) cameInTime(visit string) {
	defer l.lock()()
	l.inTime[visit] = true
}

func (l *ledger) startClock(visit string) {
	defer l.lock()()
	if l.clocks[visit].IsZero() {
		l.clocks[visit] = time.Now()
	}
}

func (l *ledger) lasted(visit string, atLeast time.Duration) {
	defer l.lock()()
	if took := time.Since(l.clocks[visit]); took < atLeast-time.Microsecond { // a store tells its time no more exactly
		l.failf("the wait after %s was %v, not %v", visit, took, atLeast)
	}
}
