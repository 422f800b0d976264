package mcptasks

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/require"
)

const sampleTaskID = "6f1f6c52-3c0e-4d0b-9a55-0c8f4f6f2a11"

// cutAt cuts data into pieces whose lengths, each plus one, repeat those given.
func cutAt(data, lengths []byte) (pieces [][]byte) {
	for i := 0; len(lengths) > 0 && len(data) > int(lengths[i%len(lengths)]); i++ {
		n := int(lengths[i%len(lengths)]) + 1
		pieces, data = append(pieces, data[:n]), data[n:]
	}
	return append(pieces, data)
}

// FuzzRewriter surrounds two placeholders with any output, and cuts it anywhere.
func FuzzRewriter(f *testing.F) {
	for _, noise := range []string{
		"", "\r", "event: message\nid: 7", ": ping", `{"jsonrpc":"2.0","id":1,"result":{}}`, "data: {\xff",
		`{"jsonrpc":"2.0","id":1,"error":{"code":-32600,"message":"` + expiredReply + ` AAAA"}}`,
	} {
		f.Add([]byte(noise), []byte{0}, true)
		f.Add([]byte(noise), []byte{40, 3, 200}, false)
	}
	f.Fuzz(func(t *testing.T, noise, lengths []byte, events bool) {
		o := newOutbox()
		prefix := map[bool]string{true: "data: "}[events]
		reply, note := resultFrame(1, []byte(`{"a":`), []byte(`1}`)), notificationFrame("n", []byte(`{}`))
		stream := func(reply, note []byte) []byte {
			return bytes.Join([][]byte{noise, append([]byte(prefix), note...), noise, append([]byte(prefix), reply...), noise}, newline)
		}
		carried := stream(
			encode(mcp.NewJSONRPCError(mcp.NewRequestId(1), mcp.INVALID_REQUEST, o.park(reply, nil), nil)),
			encode(notification(o.park(note, nil), nil)))

		var out bytes.Buffer
		r := &rewriter{outbox: &o, w: &out}
		for _, piece := range cutAt(carried, lengths) {
			n, err := r.Write(piece)
			require.NoError(t, err)
			require.Len(t, piece, n)
			clear(piece) // a writer may reuse its buffer
		}
		require.NoError(t, r.close())
		require.Equal(t, string(stream(reply.bytes(), note.bytes())), out.String())
		if !r.recorded {
			require.Empty(t, o.parked)
		}
	})
}

// randomID matches the id of a request that stands for an answer.
var randomID = regexp.MustCompile(`(?m)^\{"jsonrpc":"2.0","id":"` + idPrefix + `[A-Z2-7]{26}"`)

// FuzzAnswerLines checks that a line comes out as it went in, or as one update
// that says what the response said, however the stream is cut.
func FuzzAnswerLines(f *testing.F) {
	id := `"id":"` + idPrefix + sampleTaskID + `:age"`
	for _, input := range []string{
		`{"jsonrpc":"2.0",` + id + `,"result":{"action":"accept","content":{"age":7}}}` + "\r\n{}\n",
		`{` + id + `,"error":{"code":1,"message":"no\n"}}`,
		`{` + id + `,"method":"ping"}` + "\n\n",
		`{` + id + `}` + "\n" + `{` + id + `,"result":"` + "\xff" + `"}`,
		`{"id":"` + idPrefix + `x:y","result":{}}`,
		`{"id":1,"result":"` + idPrefix + `"}`,
	} {
		f.Add([]byte(input), []byte{0})
		f.Add([]byte(input), []byte{17, 90})
	}
	f.Fuzz(func(t *testing.T, input, lengths []byte) {
		var want []byte
		for line := range bytes.Lines(input) {
			if update := answerAsUpdate(line); update != nil {
				checkUpdate(t, line, update)
				line = slices.Concat(update, newline)
			}
			want = append(want, line...)
		}
		var pieces []io.Reader
		for _, piece := range cutAt(input, lengths) {
			pieces = append(pieces, bytes.NewReader(piece))
		}
		got, err := io.ReadAll(iotest.OneByteReader(&answerLines{lines: bufio.NewReader(io.MultiReader(pieces...))}))
		require.NoError(t, err)
		require.Equal(t, string(randomID.ReplaceAll(want, nil)), string(randomID.ReplaceAll(got, nil)))
	})
}

func checkUpdate(t *testing.T, response, update []byte) {
	var in struct {
		ID     string
		Method string
	}
	var out struct {
		Method mcp.MCPMethod
		Params updateParams
	}
	require.NoError(t, json.Unmarshal(response, &in))
	require.Empty(t, in.Method, "a request is no answer")
	require.NotContains(t, string(update), "\n")
	require.NoError(t, json.Unmarshal(update, &out))
	require.Equal(t, methodTasksUpdate, out.Method)

	key, ours := strings.CutPrefix(in.ID, idPrefix+out.Params.TaskID)
	require.True(t, ours && isTaskID(out.Params.TaskID))
	_, answered := out.Params.InputResponses[key[1:]]
	_, refused := out.Params.Refusals[key[1:]]
	require.True(t, answered || refused)
	require.Equal(t, 1, len(out.Params.InputResponses)+len(out.Params.Refusals))
}

// FuzzCursor checks that only a place which any store can look up gets through.
func FuzzCursor(f *testing.F) {
	for _, micros := range []int64{0, time.Date(2026, 7, 28, 0, 0, 0, 0, time.UTC).UnixMicro(), 1<<56 - 1, 1 << 56, -1} {
		f.Add(encodeCursor(&Record{ID: sampleTaskID, CreatedAt: time.UnixMicro(micros)}))
	}
	f.Add(encodeCursor(&Record{ID: "' OR 1=1 --", CreatedAt: time.UnixMicro(1)}))
	f.Add("")
	f.Add("not a cursor")
	f.Fuzz(func(t *testing.T, cursor string) {
		created, id, err := decodeCursor(cursor)
		if err != nil {
			require.Equal(t, mcp.INVALID_PARAMS, toRPCError(err).details.Code)
			return
		}
		require.Regexp(t, `^[0-9a-fA-F-]{36}$`, id)
		require.WithinRange(t, created, time.Unix(0, 0), time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC))
		createdAgain, idAgain, err := decodeCursor(encodeCursor(&Record{ID: id, CreatedAt: created}))
		require.NoError(t, err)
		require.True(t, created.Equal(createdAgain) && id == idAgain)
	})
}
