package scenarios

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks"
)

// rules holds each MUST and SHOULD that the specifications have for one side, in our
// words, with the tests that hold us to it. A rule with a departure is not kept in full,
// and docs/protocol.md says why, in a row that has those words.
type rules map[string][]struct{ rule, tests, departure string }

var serverRules = rules{
	"the Tasks extension": {
		{"support is declared by an empty object", "TestExtensionIsAdvertised", ""},
		{"no handle for a request that does not declare it, whatever came before", "TestHandleNeedsThisRequestsDeclaration", ""},
		{"-32021, naming the extension, for a call that needs a task", "TestWhatEachEraRefuses TestExtensionGate", ""},
		{"-32021 for tasks/* and for a subscription without it", "TestExtensionGate TestListenIsRefused", ""},
		{"resultType is task on a handle only, and complete on get, update and cancel", "TestResultTypes", ""},
		{"no handle until tasks/get would find the task", "TestNoHandleForAnUnstoredTask TestAnyReplicaServesAnyTask", ""},
		{"round trips are settled before there is a task", "TestOnDetachKeepsEarlierInputOnTheRequest", "round trips"},
		{"tasks/get gives each status its payload", "TestExtensionShapes TestLifecycle", ""},
		{"inputRequests holds all open questions", "TestTwoGoroutinesAskAtOnce", ""},
		{"a key is never used again", "TestQuestionKeysAreUsedOnce", ""},
		{"answers to keys that are not open are ignored", "TestQuestionKeysAreUsedOnce", ""},
		{"update and cancel are acknowledged with an empty result", "TestResultTypes", ""},
		{"notifications/cancelled cancels no task", "TestCancelledNotificationLeavesTheTask TestCallsIDIsFreeOnceItIsAnswered", ""},
		{"-32602 for an unknown or malformed ID, with a message", "TestMalformedTaskID TestAnotherOwnerSeesNothing", ""},
		{"-32603 for a fault of the server", "TestStoreErrorsGoToTheLogOnly", ""},
		{"failed is for a JSON-RPC error only, which it carries, with a statusMessage", "TestEndingsAreToldAsTheyHappened", ""},
		{"a result with isError is completed, and is given whole", "TestEndingsAreToldAsTheyHappened", ""},
		{"no progress or log for a task, on a subscription or elsewhere", "TestSubscriptionCarriesOnlyItsTasks", ""},
		{"IDs cannot be guessed", "TestTaskIDsAreRandomAndTheServersOwn", ""},
		{"each request is authenticated and authorized", "TestAuthorizeGuardsEachRequest TestInitializationHookDeniesCancel", "authorization context"},
	},
	"2025-11-25 tasks": {
		{"the capability is declared", "TestEachEraAdvertisesItsOwnTasks", ""},
		{"-32601 for a task of a tool without them, and for a required tool without one", "TestWhatEachEraRefuses", ""},
		{"a request of another type ignores params.task", "TestOtherRequestsIgnoreTask TestOlderProtocolIgnoresTask", ""},
		{"IDs are strings, the server's own, unique and secure", "TestTaskIDsAreRandomAndTheServersOwn", ""},
		{"an accepted call gets a handle at once, which says working", "TestLegacyHandle TestAcceptedLegacyCallAlwaysGetsATask TestLegacyHandleComesFirst", ""},
		{"an ended task never changes, and a cancelled one stays so", "TestCancelledTaskStaysCancelled", ""},
		{"a question makes the task input_required, and its answer working", "TestLegacyStatusIsNotified", ""},
		{"tasks/get is not answered with a stream", "TestLegacyPollIsAnsweredAlikeOnEveryPath", "is no event stream"},
		{"each view has createdAt, lastUpdatedAt and the actual ttl", "TestLegacyHandle TestClientTTLIsClampedAndReported", ""},
		{"tasks/result blocks until the end", "TestLegacyQuestionWaitsForTasksResult", "`tasks/result` blocks"},
		{"it returns exactly the call's result or error", "TestEndingsAreToldAsTheyHappened", ""},
		{"isError makes the task failed, with a statusMessage", "TestEndingsAreToldAsTheyHappened", ""},
		{"a task's messages name it in _meta, but for views and statuses", "TestRelatedTaskIsWhereItBelongs", "Every response names its task"},
		{"taskId decides, whatever _meta says", "TestRelatedTaskIsWhereItBelongs", ""},
		{"the call's progress token lasts as long as the task, and no longer", "TestLegacyProgressWithoutAStream", ""},
		{"the list is paged, with nextCursor, and a bad cursor is -32602", "TestLegacyListIsPaged", ""},
		{"what tasks/get finds, tasks/list lists", "TestBothErasShareOneTask", "`tasks/list` has"},
		{"cancel stops the work, and is stored before the reply; -32602 once ended", "TestCancelledTaskStaysCancelled", ""},
		{"tasks are bound to the caller, in get, result, cancel and list", "TestAnotherOwnerSeesNothing TestOwnerHeadersSeparateCallers", "authorization context"},
		{"no list is declared to a caller that cannot be identified", "TestWithoutAnOwnerTheIDIsTheKey", ""},
		{"tasks per caller and ttl are limited, and expired tasks removed", "TestUnfinishedLimits TestClientTTLIsClampedAndReported TestTimeLimits", ""},
		{"operations are limited in rate", "TestWaitingRequestsAreLimitedPerOwner", "Limit rates"},
		{"use is monitored, and events are logged for an audit", "TestStatsListAndCancel TestLogRecords TestServerHooksSeeEachRequestWithItsID", "The log names"},
		{"a request id is never used again, and a request that is given up is cancelled",
			"TestLegacyQuestionThatIsSentAgainHasAFreshID TestLegacyQuestionThatClosesIsCancelled", "also cancels a question"},
	},
	"the core of 2026-07-28": {
		{"each result has a resultType and the server's name", "TestResultTypes", ""},
		{"-32602 and status 400 for a request without its _meta", "TestExtensionChecksMetaAsTheServerDoes", ""},
		{"-32020 and status 400 for headers that belie the body", "TestExtensionHeaders TestContinuedCallMeetsTheServersChecks", ""},
		{"-32601 and status 404 for a method that is not served", "TestResultTypes", ""},
		{"-32021 and status 400 for a capability that is needed and not declared", "TestCallThatNeedsAnUndeclaredCapability", ""},
		{"no question of a kind or a mode that is not declared", "TestUndeclaredCapability", ""},
		{"no code from the reserved range but those defined", "TestUnfinishedLimits", "-32029"},
		{"nothing rests on an earlier request, a connection or a process", "TestHandleNeedsThisRequestsDeclaration TestAnyReplicaServesAnyTask", ""},
		{"questions go in results, never as requests", "TestBlockingCallAsksAndRunsOnce", ""},
		{"requestState is bound to its caller and its call", "TestRepeatedCallRejoinsOnlyItsOwnTask TestContinuedCallMustHaveTheSameArguments", "expires soon"},
		{"answers are validated, extra ones ignored, and missing ones asked for again", "TestAnswersAreChecked TestMissingAnswerIsAskedForAgain", ""},
		{"a URL question needs no elicitationId", "TestURLQuestionNeedsNoElicitationID", ""},
		{"a schema's references reach no network", "TestSchemaLoadsNoReference", ""},
		{"a call whose stream closes is cancelled", "TestBlockingCallEndsWithItsRequest", "cancelled request"},
		{"progress rises, names a token that was given, and stops at the end", "TestProgressMovesFromRequestToTask TestEveryWaitingRequestShowsLife", "Limit rates"},
		{"a log goes only on a request that asked for one, at its level", "TestBlockingCallLogsAfterAQuestion", ""},
		{"a subscription begins with its acknowledgement, tags each message, and carries only what was asked for", "TestSubscriptionCarriesOnlyItsTasks", ""},
		{"one that the server ends gets a result", "TestListenEnds", "End a subscription"},
		{"a stream tells proxies not to buffer it", "TestEveryWaitingRequestShowsLife", ""},
		{"a list that differs between callers is not public", "TestToolListThatVariesIsNotPublic", ""},
	},
}

func TestEachRuleForAServerHasATest(t *testing.T) { serverRules.check(t) }

func (all rules) check(t *testing.T) {
	var sources strings.Builder
	files, err := filepath.Glob("*_test.go")
	require.NoError(t, err)
	for _, file := range files {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		sources.Write(source)
	}
	declared := regexp.MustCompile(`(?m)^func (Test\w+)`).FindAllString(sources.String(), -1)
	page, err := os.ReadFile("../../docs/protocol.md")
	require.NoError(t, err)
	_, departures, found := strings.Cut(string(page), "## Departures")
	require.True(t, found)
	for specification, rules := range all {
		for _, r := range rules {
			for test := range strings.FieldsSeq(r.tests) {
				assert.Contains(t, declared, "func "+test, "%s: %s", specification, r.rule)
			}
			assert.True(t, strings.Contains(departures, r.departure), "%s: %s", specification, r.rule)
		}
	}
}

func TestHandleNeedsThisRequestsDeclaration(t *testing.T) {
	everywhere(t, []string{modern}, func(t *testing.T, p *peer, connect func(*world)) {
		connect(newWorld(t))
		id := p.start("sleep", nil)
		assert.Equal(t, "slept", p.without("extensions").call("sleep", obj{"seconds": 5}).text())
		assert.Equal(t, mcp.MISSING_REQUIRED_CLIENT_CAPABILITY, p.get(id).code())
	})
}

func TestResultTypes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newWorld(t).peer(modern)
		handle := p.call("ask", nil)
		id, named := idIn(handle), obj{mcp.MetaKeyServerInfo: obj{"name": "test", "version": "1.2.3"}}
		for want, reply := range map[string]message{"task": handle, "complete": p.get(id)} {
			assert.Equal(t, []any{want, named}, []any{reply.at("result", "resultType"), reply.at("result", "_meta")})
		}
		for _, reply := range []message{p.update(id, obj{}), p.cancel(id), p.cancel(id)} {
			assert.Equal(t, obj{"resultType": "complete", "_meta": named}, reply.at("result"))
		}
		assert.Equal(t, "complete", p.outcome(p.start("sleep", nil)).at("result", "resultType"))
		assert.Equal(t, 404, p.do("tasks/list", obj{}).status)
	})
}

func TestQuestionKeysAreUsedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.simple("twice", func(ctx context.Context) (*mcp.CallToolResult, error) {
			_, _ = mcptasks.Elicit(ctx, "age", ageForm)
			return describe(mcptasks.Elicit(ctx, "age", ageForm))
		})
		p := w.peer(modern)
		id := p.start("twice", nil)
		for range 2 { // the second time, the key is no longer open
			pass(0)
			require.Zero(t, p.update(id, obj{"age": age(1), "never asked": age(2)}).code())
		}
		open := p.until(id, "input_required").at("result", "inputRequests").(obj)
		require.Len(t, open, 1)
		for key := range open {
			assert.NotEqual(t, "age", key)
			p.update(id, obj{key: age(7)})
		}
		assert.Equal(t, "accept map[age:7]", p.outcome(id).text())
	})
}

func TestMissingAnswerIsAskedForAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newWorld(t).peer(modern).without("extensions")
		asked := p.call("ask", nil)
		again := p.do("tools/call", answering(plainCall("ask", nil), asked, obj{"other": age(7)}))
		assert.Equal(t, "input_required", again.str("result", "resultType"))
		assert.Equal(t, asked.at("result"), again.at("result"))
	})
}

func TestEndingsAreToldAsTheyHappened(t *testing.T) {
	for version, toolError := range map[string]string{modern: "completed", legacy: "failed"} {
		bubble(t, version, func(t *testing.T) {
			w := newWorld(t)
			w.simple("error", func(context.Context) (*mcp.CallToolResult, error) { return nil, server.NewHandlerError(quotaError{}) })
			w.simple("isError", func(context.Context) (*mcp.CallToolResult, error) { return describe(nil, errors.New("no luck")) })
			p, plain := w.peer(version), w.peer(version).without("extensions")

			id, want := p.start("error", nil), plain.do("tools/call", plainCall("error", nil))
			assert.Equal(t, want.at("error"), p.outcome(id).at("error"))
			view := p.get(id)
			assert.Equal(t, []any{"failed", want.at("error", "message")}, []any{view.at("result", "status"), view.at("result", "statusMessage")})

			id, want = p.start("isError", nil), plain.do("tools/call", plainCall("isError", nil))
			got := p.outcome(id)
			delete(got.at("result").(obj), "_meta")
			delete(want.at("result").(obj), "_meta")
			assert.Equal(t, want.at("result"), got.at("result"))
			view = p.get(id)
			assert.Equal(t, []any{toolError, "no luck"}, []any{view.at("result", "status"), view.at("result", "statusMessage")})
		})
	}
}

// noisy reports progress and logs a line, and then asks for an age.
func noisy(ctx context.Context) (*mcp.CallToolResult, error) {
	time.Sleep(time.Second)
	mcptasks.Progress(ctx, 1, 2, "")
	_ = server.ServerFromContext(ctx).SendLogMessageToClient(ctx, mcp.NewLoggingMessageNotification(mcp.LoggingLevelError, "job", "line"))
	time.Sleep(time.Second)
	return describe(mcptasks.Elicit(ctx, "age", ageForm))
}

func TestSubscriptionCarriesOnlyItsTasks(t *testing.T) {
	everywhere(t, []string{modern}, func(t *testing.T, p *peer, connect func(*world)) {
		w := newWorld(t, server.WithLogging())
		w.simple("noisy", noisy)
		connect(w)
		id := idIn(p.do("tools/call", obj{"name": "noisy", "_meta": obj{"progressToken": 1, mcp.MetaKeyLogLevel: "debug"}}))
		p.start("sleep", obj{"seconds": 1})
		p.listen(t.Context(), id)
		subscription := float64(p.ids.Load())
		pass(time.Minute)
		require.Greater(t, len(p.inbox), 2)
		for want := "notifications/subscriptions/acknowledged"; len(p.inbox) > 0; want = "notifications/tasks" {
			m := <-p.inbox
			assert.Equal(t, want, m.str("method"))
			assert.Equal(t, subscription, m.at("params", "_meta", mcp.MetaKeySubscriptionID))
			assert.Contains(t, m.raw, id)
		}
	})
}

func TestRelatedTaskIsWhereItBelongs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, server.WithLogging())
		w.simple("noisy", noisy)
		p := w.peer(legacy)
		id, other := idIn(p.do("tools/call", obj{"name": "noisy", "task": obj{}, "_meta": obj{"progressToken": 1}})), p.start("ask", nil)
		about := func(id, misleading string) obj {
			return obj{"taskId": id, "_meta": obj{mcp.RelatedTaskMetaKey: obj{"taskId": misleading}}}
		}
		result := p.begin(t.Context(), "tasks/result", about(id, other))
		named := map[string]string{}
		for named["elicitation/create"] == "" {
			m := p.wait(p.inbox)
			named[m.str("method")] = m.str("params", "_meta", mcp.RelatedTaskMetaKey, "taskId")
			if m.str("method") == "elicitation/create" {
				p.respond(m, "result", age(7))
			}
		}
		assert.Equal(t, map[string]string{
			"notifications/progress": id, "notifications/message": id, "elicitation/create": id, "notifications/tasks/status": "",
		}, named)
		assert.Equal(t, id, p.wait(result).str("result", "_meta", mcp.RelatedTaskMetaKey, "taskId"))
		for _, method := range []string{"tasks/get", "tasks/cancel"} {
			assert.Equal(t, other, idIn(p.do(method, about(other, id))))
		}
		for _, reply := range []message{p.get(id), p.do("tasks/list", obj{}), p.cancel(p.start("ask", nil))} {
			assert.NotContains(t, reply.raw, mcp.RelatedTaskMetaKey)
		}
	})
}

func TestTaskIDsAreRandomAndTheServersOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const wished = "6f1e1c1e-0000-4000-8000-000000000000"
		p, seen := newWorld(t).peer(legacy), map[string]bool{wished: true}
		for range 20 {
			id := idIn(p.do("tools/call", obj{"name": "sleep", "task": obj{"taskId": wished}}))
			assert.Equal(t, uuid.Version(4), uuid.MustParse(id).Version())
			assert.False(t, seen[id])
			seen[id] = true
		}
	})
}

func TestOtherRequestsIgnoreTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.s.AddPrompt(mcp.NewPrompt("sleep"), func(context.Context, mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			return mcp.NewGetPromptResult("a prompt", nil), nil
		})
		assert.Equal(t, "a prompt", w.peer(legacy).do("prompts/get", obj{"name": "sleep", "task": obj{}}).str("result", "description"))
		assert.Empty(t, w.stored())
	})
}

func TestCancelledTaskStaysCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.simple("stubborn", func(ctx context.Context) (*mcp.CallToolResult, error) {
			time.Sleep(time.Minute)
			w.causes <- context.Cause(ctx)
			return text("done all the same")
		})
		p := w.peer(legacy)
		id := p.start("stubborn", nil)
		cancelled := p.cancel(id)
		assert.Equal(t, "cancelled", cancelled.str("result", "status"))
		assert.Equal(t, mcp.TaskStatusCancelled, w.task(id).Status)
		assert.Equal(t, mcptasks.ErrCancelled, <-w.causes)
		pass(0)
		view := p.get(id)
		for _, member := range []string{"status", "lastUpdatedAt"} {
			assert.Equal(t, cancelled.at("result", member), view.at("result", member))
		}
		requireRefusal(t, p.cancel(id), mcp.INVALID_PARAMS, "already cancelled")
	})
}
