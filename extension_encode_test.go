package mcptasks

import (
	"encoding/json"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/require"
)

func oneOf[T any](random *rand.Rand, values ...T) T { return values[random.IntN(len(values))] }

func TestTaskIsEncodedAsByPackageJSON(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		created := time.Unix(random.Int64N(1<<32), random.Int64N(1e9)).In(time.FixedZone("", 3600))
		rec := Record{
			ID: uuid.NewString(), Phase: oneOf(random, PhaseHeld, PhaseEnded), Retention: oneOf(random, time.Hour, Unlimited),
			Status:    oneOf(random, mcp.TaskStatusWorking, mcp.TaskStatusInputRequired, mcp.TaskStatusFailed),
			Message:   oneOf(random, "", "3 of 10", "\"<é>\\\n\u2028"),
			Progress:  oneOf(random, 0, 0, 0.5, 1e21),
			Total:     oneOf[float64](random, 0, 0, 10),
			CreatedAt: created, UpdatedAt: created.Add(time.Minute), DueAt: created.Add(time.Hour),
		}
		view := extensionView(&rec, rec.UpdatedAt, oneOf(random, "", resultTypeTask, mcp.ResultTypeComplete), resultMeta{
			ServerInfo:     oneOf(random, nil, encode(mcp.Implementation{Name: `"a"`})),
			SubscriptionID: oneOf(random, nil, encode(7)),
		})
		view.InputRequests = oneOf(random, nil, map[string]json.RawMessage{}, map[string]json.RawMessage{`"`: []byte(`{}`)})

		require.Equal(t, string(encode(view)), string(view.encode()))
		require.Equal(t, created.UTC().Format("2006-01-02T15:04:05.000Z"), view.CreatedAt)
	}
}
