package exactjson

import (
	"encoding/json"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNumbersComeBackExact(t *testing.T) {
	type row struct{ Cells []any }
	data, _, err := Encode(map[string]row{"a": {[]any{
		int64(9007199254740993), uint64(math.MaxUint64), int64(1) << 60, 7, 0.30000000000000004, 1.2345678901234567e-200,
		json.Number("0.1234567890123456789012"), map[string]any{"n": -9007199254740993, "m": 2},
	}}})
	require.NoError(t, err)
	var got map[string]row
	require.NoError(t, Decode(data, &got))
	assert.Equal(t, []any{
		json.Number("9007199254740993"), json.Number("18446744073709551615"), float64(1 << 60), 7.0, 0.30000000000000004, 1.2345678901234567e-200,
		json.Number("0.1234567890123456789012"), map[string]any{"n": json.Number("-9007199254740993"), "m": 2.0},
	}, got["a"].Cells)
}

func TestEncodeSaysWhatWouldBeLost(t *testing.T) {
	type job struct {
		At     time.Time
		Log    []string
		Cache  string `json:"-"`
		handle int
	}
	_, unseen, err := Encode(&job{At: time.Now(), Log: []string{"é"}, Cache: "\xff"})
	require.NoError(t, err)
	assert.Empty(t, unseen)
	_, unseen, _ = Encode([]any{job{handle: 1}})
	assert.Equal(t, "exactjson.job.handle", unseen)
	_, _, err = Encode(map[string]job{"a": {Log: []string{"\xff"}}})
	assert.ErrorContains(t, err, "UTF-8")
}
