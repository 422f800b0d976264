package bridge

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

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/internal/wire"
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
		reply, note := wire.Result(1, []byte(`{"a":`), []byte(`1}`)), wire.Call(nil, "n", []byte(`{}`))
		stream := func(reply, note []byte) []byte {
			return bytes.Join([][]byte{noise, append([]byte(prefix), note...), noise, append([]byte(prefix), reply...), noise}, newline)
		}
		carried := stream(
			wire.Encode(mcp.NewJSONRPCError(mcp.NewRequestId(1), mcp.INVALID_REQUEST, o.deposit(&parcel{Frame: reply}), nil)),
			wire.Encode(Notification(o.deposit(&parcel{Frame: note}), nil)))

		var out bytes.Buffer
		r := &rewriter{outbox: &o, w: &out}
		for _, piece := range cutAt(carried, lengths) {
			n, err := r.Write(piece)
			require.NoError(t, err)
			require.Len(t, piece, n)
			clear(piece) // a writer may reuse its buffer
		}
		require.NoError(t, r.close())
		require.Equal(t, string(stream(reply.Bytes(), note.Bytes())), out.String())
		if !r.recorded {
			require.Empty(t, o.parcels)
		}
	})
}

// randomID matches the id of a request that stands for an answer.
var randomID = regexp.MustCompile(`(?m)^\{"jsonrpc":"2.0","id":"` + wire.IDPrefix + `[A-Z2-7]{26}"`)

// FuzzAnswerLines checks that a line comes out as it went in, or as one update
// that says what the response said, however the stream is cut.
func FuzzAnswerLines(f *testing.F) {
	id := `"id":"` + wire.IDPrefix + sampleTaskID + `:age"`
	for _, input := range []string{
		`{"jsonrpc":"2.0",` + id + `,"result":{"action":"accept","content":{"age":7}}}` + "\r\n{}\n",
		`{` + id + `,"error":{"code":1,"message":"no\n"}}`,
		`{` + id + `,"method":"ping"}` + "\n\n",
		`{` + id + `}` + "\n" + `{` + id + `,"result":"` + "\xff" + `"}`,
		`{"id":"` + wire.IDPrefix + `x:y","result":{}}`,
		`{"id":1,"result":"` + wire.IDPrefix + `"}`,
	} {
		f.Add([]byte(input), []byte{0})
		f.Add([]byte(input), []byte{17, 90})
	}
	f.Fuzz(func(t *testing.T, input, lengths []byte) {
		var want []byte
		for line := range bytes.Lines(input) {
			if update := wire.AnswerAsUpdate(line); update != nil {
				checkUpdate(t, line, update)
				line = slices.Concat(update, newline)
			}
			want = append(want, line...)
		}
		var pieces []io.Reader
		for _, piece := range cutAt(input, lengths) {
			pieces = append(pieces, bytes.NewReader(piece))
		}
		got, err := io.ReadAll(iotest.OneByteReader(&inputLines{conn: &Conn{Bridge: &Bridge{Server: server.NewMCPServer("", "")}}, lines: bufio.NewReader(io.MultiReader(pieces...))}))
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
		Params wire.UpdateParams
	}
	require.NoError(t, json.Unmarshal(response, &in))
	require.Empty(t, in.Method, "a request is no answer")
	require.NotContains(t, string(update), "\n")
	require.NoError(t, json.Unmarshal(update, &out))
	require.Equal(t, wire.MethodTasksUpdate, out.Method)

	key, ours := strings.CutPrefix(in.ID, wire.IDPrefix+out.Params.TaskID)
	require.True(t, ours && wire.IsTaskID(out.Params.TaskID))
	_, answered := out.Params.InputResponses[key[1:]]
	_, refused := out.Params.Refusals[key[1:]]
	require.True(t, answered || refused)
	require.Equal(t, 1, len(out.Params.InputResponses)+len(out.Params.Refusals))
}
