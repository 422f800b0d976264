package mcptaskstest

import (
	"fmt"

	"github.com/mcptasks/mcptasks"
)

// maxCrashes bounds the runs of one test.
const maxCrashes = 50

// A place is a point in a task's run after which its process may crash.
type place struct {
	name string
	// call and index say which of the test's calls passed it in the first run, and after how many others.
	call, index int
}

func placesOf(a mcptasks.Activity) []string {
	what := fmt.Sprintf("%s %q", a.Kind, a.Name)
	switch {
	case a.Kind == mcptasks.ActivityAttempt, a.Kind == mcptasks.ActivityUntaken:
		return nil
	case a.Kind == mcptasks.ActivityStep && a.Error != "":
		return []string{"the failure of " + what}
	case a.Kind == mcptasks.ActivityStep:
		return []string{what}
	case a.Ended.IsZero():
		return []string{"the wait for " + what + " began"}
	}
	return []string{"the wait for " + what + " began", "the wait for " + what + " ended"}
}

// spread returns at most n of some places, evenly apart, with the first and the last.
func spread(all []place, n int) []place {
	if len(all) <= n {
		return all
	}
	some := make([]place, n)
	for i := range some {
		some[i] = all[i*(len(all)-1)/(n-1)]
	}
	return some
}
