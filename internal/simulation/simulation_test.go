package simulation

import (
	"flag"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var (
	from  = flag.Uint64("sim.from", 1, "the first seed")
	seeds = flag.Uint64("sim.seeds", 200, "how many seeds to run")
)

func TestSimulation(t *testing.T) {
	const mostFailures = 5
	count := *seeds
	if testing.Short() {
		count = min(count, 50)
	}
	var begun, failures atomic.Uint64
	var lanes sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		lanes.Go(func() {
			for n := begun.Add(1); n <= count && failures.Load() < mostFailures; n = begun.Add(1) {
				seed := *from + n - 1
				if !t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { simulate(t, newPlan(seed)) }) {
					failures.Add(1)
				}
			}
		})
	}
	lanes.Wait()
}

func simulate(t *testing.T, p *plan) {
	var s story
	synctest.Test(t, func(*testing.T) {
		disturbed := run(p, &s, nil)
		if len(s.failures) > 0 || p.Changes { // then the outcome depends on which release came to each decision
			return
		}
		s.notef("the run without faults begins")
		for i, calm := range run(p, &s, disturbed) {
			disturbed[i].compare(calm)
		}
	})
	if len(s.failures) == 0 {
		return
	}
	var told strings.Builder
	for _, l := range s.lines {
		fmt.Fprintln(&told, l)
	}
	t.Errorf("seed %d: %v\nrepeat it with: go test ./internal/simulation -sim.from %d -sim.seeds 1 -count 100 -failfast\n%v%v",
		p.seed, s.failures[0], p.seed, p, &told)
}

// A story is what happened in a seed's runs. Its lines are formatted only if it is told.
type story struct {
	mu       sync.Mutex
	lines    []line
	failures []line
}

type line struct {
	at     time.Time
	format string
	args   []any
}

func (l line) String() string {
	return l.at.Format("04:05.000 ") + fmt.Sprintf(l.format, l.args...)
}

func (s *story) notef(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lines = append(s.lines, line{time.Now(), format, args})
}

func (s *story) failf(format string, args ...any) {
	s.notef("WRONG: "+format, args...)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures = append(s.failures, line{time.Now(), format, args})
}
