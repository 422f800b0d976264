package scenarios

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

// blocks returns the texts of a result.
func blocks(reply message) (texts []string) {
	for i := 0; reply.at("result", "content", i) != nil; i++ {
		texts = append(texts, reply.str("result", "content", i, "text"))
	}
	return texts
}

var pageArguments = regexp.MustCompile(`use wait_for_task with taskId "(\S+)", key "(\S+)" and (\w+) (\d+)\.`)

// readOn does as a note says until there is no more to read, and returns the pages.
func readOn(p *peer, note string) (text string) {
	for m := pageArguments.FindStringSubmatch(note); m != nil; m = pageArguments.FindStringSubmatch(note) {
		page := callPlainly(p, "wait_for_task", obj{"taskId": m[1], "key": m[2], m[3]: m[4]})
		assert.Less(p.t, len(page.raw), 40_000)
		note, text = page.text(), text+blocks(page)[1]
	}
	return text
}

func newTalkativeWorld(t *testing.T, options ...any) (*world, *peer) {
	w := newWorld(t, options...)
	w.tool("chatter", chatter)
	return w, newPeer(t, legacy).host(codex).over(w.http())
}

func TestTheModelSeesEachByteOnce(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		_, p := newTalkativeWorld(t)
		began := time.Now()
		reply := callPlainly(p, "chatter", obj{"lines": 40, "seconds": 10})
		assert.Contains(t, reply.text(), "(progress: 3 of 40, talking)")
		seen, turns := blocks(reply)[1], 1
		for ; reply.text() != "40 lines"; turns++ {
			result := p.begin(t.Context(), "tools/call", plainCall("wait_for_task", advised(t, reply)))
			reply = <-result
			require.Len(t, blocks(reply), 2)
			seen += blocks(reply)[1]
		}
		assert.Equal(t, lines(1, 40), seen)
		assert.Equal(t, 3, turns, "new output ends no wait")
		assert.Equal(t, 400*time.Second, time.Since(began))
	})
}

func TestAReplyFitsWhatHostsShow(t *testing.T) {
	bubble(t, "advice", func(t *testing.T) {
		_, p := newTalkativeWorld(t)
		advice := callPlainly(p, "chatter", obj{"lines": 99_999, "seconds": 0.003})
		newest := blocks(advice)[1]
		assert.Less(t, len(advice.raw), 40_000)
		assert.Less(t, strings.Count(newest, "\n"), 2000)
		assert.Regexp(t, `^line \d+\n(?s:.*)line 833\d\n$`, newest)
		all := readOn(p, advice.text())
		assert.Contains(t, advice.text(), fmt.Sprintf(" %d bytes before the output shown were skipped", strings.Index(all, newest)))
		assert.Equal(t, lines(1, strings.Count(all, "\n")), all)
	})
	bubble(t, "a quick call that prints much", func(t *testing.T) {
		_, p := newTalkativeWorld(t)
		reply := blocks(callPlainly(p, "chatter", obj{"lines": 9000}))
		require.Len(t, reply, 3)
		assert.Equal(t, "9000 lines", reply[0])
		assert.True(t, strings.HasSuffix(reply[2], "line 9000\n"))
		assert.Equal(t, lines(1, 9000), readOn(p, reply[1]))
	})
	bubble(t, "a quick call that prints little stores nothing", func(t *testing.T) {
		w, p := newTalkativeWorld(t)
		assert.Equal(t, []string{"2 lines", lines(1, 2)}, blocks(callPlainly(p, "chatter", obj{"lines": 2})))
		assert.Empty(t, w.stored())
	})
	bubble(t, "output that is no longer kept", func(t *testing.T) {
		_, p := newTalkativeWorld(t, mcptasks.WithLimits(mcptasks.Limits{OutputBytes: 1000}))
		reply := blocks(callPlainly(p, "chatter", obj{"lines": 9000}))
		assert.Equal(t, fmt.Sprint(len(lines(1, 9000))-len(reply[2]), " bytes of output are no longer kept."), reply[1])
	})
	bubble(t, "a long result", func(t *testing.T) {
		w, p := newTalkativeWorld(t)
		long := strings.Repeat("é😀\"", 20_000)
		w.simple("long", func(ctx context.Context) (*mcp.CallToolResult, error) {
			return unless(linger(ctx, time.Minute), "%s", long)
		})
		reply := blocks(callPlainly(p, "wait_for_task", advised(t, callPlainly(p, "long", nil))))
		assert.True(t, reply[0] == long)
		assert.True(t, readOn(p, reply[1]) == long)
	})
}

func TestAFailureOrACancelComesWithTheLastOutput(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		_, p := newTalkativeWorld(t)
		failed := callPlainly(p, "wait_for_task", advised(t, callPlainly(p, "chatter", obj{"lines": 5, "seconds": 10, "fail": true})))
		assert.Contains(t, failed.text(), errBank.Error())
		assert.Equal(t, lines(4, 5), blocks(failed)[1])
		for _, n := range []int{2, 2000} {
			atOnce := callPlainly(p, "chatter", obj{"lines": n, "fail": true})
			assert.Regexp(t, fmt.Sprintf(`(?s)the bank said no.*line %d\n$`, n), atOnce.str("error", "message"))
		}

		arguments := advised(t, callPlainly(p, "chatter", obj{"lines": 9, "seconds": 10}))
		pass(5*time.Second + time.Millisecond)
		cancelled := callPlainly(p, "cancel_task", arguments)
		assert.Equal(t, []string{fmt.Sprintf("Task %s was cancelled.", arguments["taskId"]), lines(4, 4)}, blocks(cancelled))
	})
}

func TestTheModelWaitsForTheFirstOfSeveral(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		w, p := newTalkativeWorld(t)
		slow := advised(t, callPlainly(p, "chatter", obj{"lines": 2, "seconds": 400}))
		second, first := outlast(p, "chatter", obj{"lines": 1, "seconds": 200}), outlast(p, "sleep", obj{"seconds": 60})
		slow["otherTaskIds"] = []string{second, first}
		began := time.Now()
		reply := blocks(callPlainly(p, "wait_for_task", slow))
		assert.Equal(t, 35*time.Second, time.Since(began))
		assert.Equal(t, "slept", reply[0])
		assert.Contains(t, reply[1], "That was task "+first+" (sleep seconds=60)")

		var rest obj
		require.NoError(t, json.Unmarshal([]byte(flatObject.FindString(reply[1])), &rest))
		assert.Equal(t, []any{slow["taskId"], slow["seen"]}, []any{rest["taskId"], rest["seen"]})
		rest["seconds"] = 1
		advice := callPlainly(p, "wait_for_task", rest)
		assert.Len(t, blocks(advice), 1, "nothing is new")
		restarted := newPeer(t, legacy).host(codex).over(w.http()) // which has only the keys
		reply = blocks(<-restarted.begin(t.Context(), "tools/call", plainCall("wait_for_task", advised(t, advice))))
		assert.Equal(t, []string{"1 lines", lines(1, 1)}, reply[:2])

		strangers := outlast(restarted, "sleep", obj{"seconds": 60})
		assert.Contains(t, callPlainly(p, "wait_for_task", obj{"taskId": first, "otherTaskIds": strangers}).text(), "task not found")
	})
}

func TestOtherTasksThatAskMakeNoWaitSpin(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		_, p := newTalkativeWorld(t)
		arguments, other := advised(t, callPlainly(p, "ask", nil)), outlast(p, "ask", nil)
		arguments["otherTaskIds"], arguments["seconds"] = []string{other}, 20
		began := time.Now()
		assert.Contains(t, callPlainly(p, "wait_for_task", arguments).text(), "Task "+other+" is waiting for input")
		assert.Equal(t, 20*time.Second, time.Since(began))
	})
}

func TestTheModelCanTellItsTasksApart(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		store := mcptasks.NewMemoryStore(1 << 20)
		w, p := newTalkativeWorld(t, mcptasks.WithStore(store), mcptasks.WithEncryption(make([]byte, 32)))
		assert.Equal(t, "You have no recent tasks.", callPlainly(p, "wait_for_task", obj{}).text())
		path := strings.Repeat("/deep", 100)
		ended := outlast(p, "sleep", obj{"seconds": 30, "path": path + "/a.go"})
		running := outlast(p, "sleep", obj{"seconds": 300, "path": path + "/b\n.go"})
		list := callPlainly(p, "wait_for_task", obj{"taskId": nil})
		assert.Nil(t, list.at("result", "isError"))
		assert.Regexp(t, `\n- `+running+`: sleep path="/deep.*….*/b\\n.go" seconds=300, working, started 25s ago`+
			`\n- `+ended+`: sleep path="/deep.*/a.go" seconds=30, completed, started 50s ago$`, list.text())
		assert.Less(t, len(list.text()), 600)
		rec, err := store.Get(t.Context(), "", ended)
		require.NoError(t, err)
		assert.NotContains(t, string(rec.State), "deep")
		assert.Len(t, w.stored(), 2)
	})
}

func TestAWaitForSeveralShowsEachByteOnce(t *testing.T) {
	bubble(t, "when another of them asks a question", func(t *testing.T) {
		w, p := newTalkativeWorld(t)
		w.simple("late", func(ctx context.Context) (*mcp.CallToolResult, error) {
			time.Sleep(time.Minute)
			return describe(mcptasks.Elicit(ctx, "age", ageForm))
		})
		asker := advised(t, callPlainly(p, "late", nil))["taskId"].(string)
		reply := callPlainly(p, "chatter", obj{"lines": 3, "seconds": 40})
		shown, arguments := blocks(reply)[1], advised(t, reply)
		arguments["otherTaskIds"] = []any{asker}
		arguments = advised(t, callPlainly(p, "wait_for_task", arguments))
		require.Equal(t, asker, arguments["taskId"])
		waiting := p.begin(t.Context(), "tools/call", plainCall("wait_for_task", arguments))
		p.respond(p.next("elicitation/create"), "result", age(7))
		rest := blocks(p.wait(waiting))
		require.NoError(t, json.Unmarshal([]byte(flatObject.FindString(rest[len(rest)-1])), &arguments))
		delete(arguments, "otherTaskIds")
		shown += blocks(callPlainly(p, "wait_for_task", arguments))[1]
		assert.Equal(t, lines(1, 3), shown)
	})
}
