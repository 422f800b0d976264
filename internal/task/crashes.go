package task

import (
	"fmt"
	"time"

	"github.com/mcptasks/mcptasks/driver"
)

// A Suspicion is what is known against a task whose processes have died under it, or against
// the end function of an ended one. Many die together and one at most is to blame, so nothing is
// given up for a crash that it had in the company of other suspects.
type Suspicion struct {
	// Crashes counts the leases that lapsed since it last got any further, and Excused those
	// before that which it has not yet outlived.
	Crashes int `json:"crashes,omitempty"`
	Excused int `json:"excused,omitempty"`
	// Lived is how long it ran before it crashed.
	Lived time.Duration `json:"lived,omitempty"`
	// TriedAlone is set while it runs with no other suspect in its process.
	TriedAlone bool `json:"alone,omitempty"`
}

// SlowCrash is how long an attempt may last and still be suspected of a crash that took
// other tasks too. To try those apart would hold each up for as long.
const SlowCrash = 5 * time.Minute

// Level is how many crashes in a row it may have caused.
func (s Suspicion) Level() int { return s.Crashes + s.Excused }

// NeedsClearing reports whether it is worth clearing, if it outlives its earlier attempts.
func (s Suspicion) NeedsClearing(attempts int) bool { return s.Level() >= max(min(2, attempts-1), 1) }

// Suspect reports whether it must be tried apart from others.
func (s Suspicion) Suspect(attempts int) bool {
	return s.NeedsClearing(attempts) && s.Level() >= attempts-2
}

// TrialTime is how long it must run to be cleared.
func (s Suspicion) TrialTime(lease time.Duration) time.Duration { return 2*s.Lived + lease/2 }

// crashed counts a lapsed lease, and reports whether that was the last that is allowed.
func (d *Draft) crashed(attempts int, lease time.Duration, crowd bool) (guilty bool) {
	lived := max(d.DueAt.Add(-lease).Sub(d.Entered()), 0)
	if d.HolderIsDead() {
		lived = d.Now.Sub(d.Entered())
	}
	switch {
	case crowd && lived > SlowCrash && !d.TriedAlone:
		d.Crashes, d.Excused = 0, 0
	case d.Level() > 1: // the first crash may have come at any age, and the rest are alike
		lived = max(lived, d.Lived)
	}
	d.Crashes++
	guilty = d.Crashes >= attempts && (d.TriedAlone || attempts == 1)
	d.Lived, d.TriedAlone = lived, false
	return guilty
}

// Lapse takes a task from a process that has stopped renewing its lease, and those of other
// tasks too if crowd is set.
func Lapse(attempts int, lease time.Duration, crowd bool) Transition {
	return func(d *Draft) error {
		if d.Phase != driver.PhaseHeld || !d.Due(d.Now) {
			return ErrUnchanged
		}
		if !d.Resumable {
			return HandOver(d)
		}
		if d.crashed(attempts, lease, crowd) {
			return End(Failure(fmt.Sprintf("the server stopped during each of %d attempts", d.Crashes)))(d)
		}
		d.leave(leftCrashed)
		if !d.Suspect(attempts) {
			d.enter(driver.PhaseQueued, d.Deadline())
			return nil
		}
		d.enter(driver.PhaseParked, d.Deadline())
		d.Stage = driver.StageSuspect
		return nil
	}
}

// ClearSuspicion forgets the crashes that a task has outlived.
func ClearSuspicion(d *Draft) error {
	d.Suspicion, d.Quiet = Suspicion{}, true
	return nil
}
