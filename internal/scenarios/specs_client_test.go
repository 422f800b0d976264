package scenarios

import "testing"

var clientRules = rules{
	"the Tasks extension": {
		{"each request declares the extension", "TestEachRequestAboutATaskStandsAlone", ""},
		{"a call may get a result or a handle, and both are handled", "TestClientLifecycle TestClientCallsServerWithoutTasks", ""},
		{"a handle is invalid as the reply to any other request", "TestClientRefusesUnknownResultType", "It accepts"},
		{"polls keep to pollIntervalMs, which may change", "TestClientFollowsTheServersPollInterval TestClientKeepsPollIntervalSane", "sooner than told"},
		{"polling goes on until the task has ended", "TestClientPollsWithoutPush TestBadGatewayOrDroppedConnectionIsRetried", ""},
		{"an ID can be saved, to go on after a crash", "TestClientWaitsBySavedID", ""},
		{"questions are treated like those outside a task", "TestClientAnswersThroughItsHandlers TestUnanswerableQuestionEndsTheWait", ""},
		{"a question that is seen again is not asked again", "TestSlowUserIsAskedOnce TestStaleStateNeitherLosesNorRepeatsQuestion", ""},
		{"a task is cancelled by tasks/cancel, not by a notification", "TestClientCancelsATaskOnlyWithTasksCancel", ""},
		{"Mcp-Name has the task's ID", "TestEachRequestAboutATaskStandsAlone", ""},
	},
	"2025-11-25 tasks": {
		{"a task is asked for only if server and tool allow it, and always if the tool requires it",
			"TestClientAsksForALegacyTaskOnlyWhereItMay TestClientLearnsWhichToolsTakeLegacyTasks", ""},
		{"polls keep to pollInterval, and do not count on notifications", "TestClientFollowsBuiltinTasks TestClientKeepsPollIntervalSane", "sooner than told"},
		{"input_required leads to tasks/result", "TestClientAnswersThroughItsHandlers TestQuestionOutlastsTheRequestThatCarriedIt", ""},
		{"get, result and cancel have no related-task", "TestLegacyRequestsNameTheirTaskOnlyInTheirParams", ""},
		{"an answer names its task", "TestLegacyAnswerNamesItsTask", "no task in an error"},
		{"a task's requests may come on any stream", "TestClientPicksTheEra TestClientAnswersThroughItsHandlers", "old SSE transport"},
		{"a cancelled request stops, and gets no response", "TestCancelledLegacyQuestionIsTakenFromTheUser", ""},
		{"a 404 begins a new session", "TestCallsShareOneNewSession TestCallToolOutlastsRestarts", "begins a new session"},
	},
	"the core of 2026-07-28": {
		{"an unknown resultType is invalid, and a missing one is complete", "TestClientRefusesUnknownResultType TestResultWithoutTypeIsComplete", ""},
		{"each request has its version, capabilities and headers", "TestEachRequestAboutATaskStandsAlone TestParamHeadersAreSentAsByMCPGo", ""},
		{"an input-required result is no final one", "TestSubmitLeavesARoundTripToItsCaller", ""},
		{"a URL question needs no elicitationId", "TestClientAnswersURLElicitation", ""},
		{"a subscription's acknowledgement is checked, and its end is heeded", "TestClientHeedsWhatBecomesOfItsSubscription", ""},
		{"a request has a timeout, and is then cancelled", "TestClientGivesUpOnARequestThatIsNeverAnswered TestClientCancelsRequestsOnStdio", ""},
		{"results and answers are checked against their schemas", "", "against a schema"},
	},
}

func TestEachRuleForAClientHasATest(t *testing.T) { clientRules.check(t) }
