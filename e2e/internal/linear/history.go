package linear

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/mcptasks/mcptasks"
)

const (
	clients        = 6
	callsPerClient = 8
	briefRetention = 3 * time.Millisecond
)

var errNotLinearizable = errors.New("no order of these calls explains their replies")

// A caller makes a call on behalf of a client.
type caller func(client int, c call) (reply, error)

// script returns a client's calls. Only late ones end the task, so that the
// clients race over a live task first and over its end afterwards.
func script(random *rand.Rand, client int, early []verb, lives []lifetime) []call {
	late := append([]verb{cancel, complete}, early...)
	calls := make([]call, callsPerClient)
	for i := range calls {
		verbs := early
		if i >= callsPerClient/2 {
			verbs = late
		}
		calls[i] = call{
			verb: verbs[random.IntN(len(verbs))],
			mark: fmt.Sprintf("%c%d", 'a'+client, i),
			life: lives[random.IntN(len(lives))],
		}
	}
	return calls
}

// race has the clients run their scripts on one task at once, reads it when a brief
// retention is surely over, and checks the history against a model.
func race(m porcupine.Model, scripts [clients][]call, do caller) error {
	var (
		mu      sync.Mutex
		history []porcupine.Operation
		errs    []error
		origin  = time.Now()
	)
	record := func(client int, c call) {
		start := time.Since(origin)
		got, err := do(client, c)
		end := time.Since(origin)
		switch {
		case errors.Is(err, mcptasks.ErrNotFound):
			got, err = reply{missing: true}, nil
		case errors.Is(err, mcptasks.ErrEnded):
			got, err = reply{refused: true}, nil
		}
		mu.Lock()
		defer mu.Unlock()
		errs = append(errs, err)
		history = append(history, porcupine.Operation{
			ClientId: client, Input: c, Call: int64(start), Output: got, Return: int64(end),
		})
	}

	var wg sync.WaitGroup
	start := make(chan struct{})
	for client, calls := range scripts {
		wg.Go(func() {
			<-start
			for _, c := range calls {
				record(client, c)
			}
		})
	}
	close(start)
	wg.Wait()
	time.Sleep(2 * briefRetention)
	record(0, call{verb: getLate})
	record(1, call{verb: getLate})

	if err := errors.Join(errs...); err != nil {
		return err
	}
	if porcupine.CheckOperations(m, history) {
		return nil
	}
	slices.SortFunc(history, func(a, b porcupine.Operation) int { return cmp.Compare(a.Call, b.Call) })
	var lines strings.Builder
	for _, op := range history {
		fmt.Fprintf(&lines, "\nclient %d, %v to %v: %s",
			op.ClientId, time.Duration(op.Call), time.Duration(op.Return), m.DescribeOperation(op.Input, op.Output))
	}
	return fmt.Errorf("%w:%s", errNotLinearizable, &lines)
}
