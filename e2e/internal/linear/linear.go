// Package linear checks that concurrent operations on a task are linearizable:
// that each takes effect at one moment between its call and its return.
package linear

import (
	"flag"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

var (
	seed   = flag.Uint64("linear.seed", 1, "seed of the linearizability check's calls")
	rounds = flag.Int("linear.rounds", 50, "tasks that the linearizability check races over")
)

// Check races clients that get, answer, cancel and complete tasks while those
// expire: first on the stores themselves, and then through a manager on each. On the
// stores they also write steps and output, and compete for keys, quotas and places.
// A and b are handles on the same storage, as two processes would hold.
func Check(t *testing.T, a, b mcptasks.Store) {
	t.Helper()
	random := rand.New(rand.NewPCG(*seed, 0))
	for round := range *rounds {
		require.NoError(t, raceStores(t.Context(), random, a, b), "round %d of -linear.seed=%d", round, *seed)
		require.NoError(t, raceForRoom(t.Context(), random, a, b), "round %d for room, -linear.seed=%d", round, *seed)
	}
	for _, life := range []lifetime{lasting, brief} {
		replicas := [2]replica{startReplica(t, a, life), startReplica(t, b, life)}
		for round := range *rounds / 2 {
			require.NoError(t, raceManagers(t.Context(), random, replicas, life),
				"round %d of managers with %s retention, -linear.seed=%d", round, life, *seed)
		}
	}
}
