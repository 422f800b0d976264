package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"os/exec"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcptasks/mcptasks/e2e/internal/harness"
)

// officialSchemas says what must accept each kind of message, by the packages' names in
// node/validate.js. A kind is a result's method, or the method of a message of the server's.
var officialSchemas = map[harness.Era]map[string][]string{
	harness.Modern: {
		"server/discover":      {"core DiscoverResult"},
		"tools/list":           {"core ListToolsResult"},
		"tools/call":           {"core CallToolResult", "v2 CallToolResultV2"},
		"input_required":       {"v2 InputRequiredCallToolResultV2"},
		"task":                 {"coreTasks CreateTaskResult", "v2 CreateTaskResultV2"},
		"tasks/get":            {"coreTasks GetTaskResult", "v2 GetTaskResultV2"},
		"tasks/update":         {"coreTasks UpdateTaskResult", "v2 UpdateTaskResultV2"},
		"tasks/cancel":         {"coreTasks CancelTaskResult", "v2 CancelTaskResultV2"},
		"subscriptions/listen": {"core SubscriptionsListenResult"},
		"error":                {"core JSONRPCErrorResponse"},

		"notifications/subscriptions/acknowledged": {"core SubscriptionsAcknowledgedNotification"},
		"notifications/tasks":                      {"v2 TaskStatusNotificationV2"},
		"notifications/progress":                   {"core ProgressNotification"},
	},
	harness.Legacy: {
		"initialize":   {"sdk InitializeResult"},
		"tools/list":   {"sdk ListToolsResult"},
		"tools/call":   {"sdk CallToolResult"},
		"task":         {"sdk CreateTaskResult", "v1 CreateTaskResultV1"},
		"tasks/get":    {"sdk GetTaskResult", "v1 GetTaskResultV1"},
		"tasks/result": {"sdk CallToolResult", "v1 CallToolResultV1"},
		"tasks/list":   {"sdk ListTasksResult", "v1 ListTasksResultV1"},
		"tasks/cancel": {"sdk CancelTaskResult", "v1 CancelTaskResultV1"},
		"error":        {"sdk JSONRPCErrorResponse"},

		"elicitation/create":         {"sdk ElicitRequest"},
		"notifications/cancelled":    {"sdk CancelledNotification"},
		"notifications/progress":     {"sdk ProgressNotification"},
		"notifications/tasks/status": {"sdk TaskStatusNotification", "v1 TaskStatusNotificationV1"},
	},
}

// A transcript is what a fixture has sent to one client, sorted by kind.
type transcript struct {
	t      *testing.T
	client *harness.Client
	kinds  map[string][]json.RawMessage
	frames []json.RawMessage
}

// A sent is a message of the server's, as far as the conversation needs it.
type sent struct {
	ID     json.RawMessage
	Method string
	Error  json.RawMessage
	Result struct {
		ResultType, TaskID, Status string
		Task                       struct{ TaskID string }
	}
}

func (s sent) taskID() string { return s.Result.TaskID + s.Result.Task.TaskID }

// do sends a request with meta in place of its own, if given. It calls heard with each
// message that comes before the reply.
func (tr *transcript) do(method string, params harness.Params, meta string, heard func(sent)) (reply sent) {
	req, err := tr.client.NewRequest(tr.t.Context(), method, params)
	require.NoError(tr.t, err)
	if meta != "" {
		params.Meta = json.RawMessage(meta)
		body, err := json.Marshal(map[string]any{"jsonrpc": "2.0", "id": "with meta", "method": method, "params": params})
		require.NoError(tr.t, err)
		req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	}
	resp, err := http.DefaultClient.Do(req)
	require.NoError(tr.t, err)
	defer resp.Body.Close()
	for lines := bufio.NewScanner(resp.Body); lines.Scan(); {
		if line := bytes.TrimPrefix(lines.Bytes(), []byte("data: ")); bytes.HasPrefix(line, []byte("{")) {
			reply = tr.record(method, bytes.Clone(line))
			if reply.Method != "" && heard != nil {
				heard(reply)
			}
		}
	}
	require.NotNil(tr.t, reply.ID, "no reply to %s", method)
	return reply
}

func (tr *transcript) record(method string, frame json.RawMessage) (s sent) {
	var whole struct{ Result json.RawMessage }
	require.NoError(tr.t, json.Unmarshal(frame, &s))
	require.NoError(tr.t, json.Unmarshal(frame, &whole))
	kind, value := method, whole.Result
	switch {
	case s.Method != "":
		kind, value = s.Method, frame
	case s.Error != nil:
		kind, value = "error", frame
	case method == "tools/call" && s.taskID() != "":
		kind = "task"
	case s.Result.ResultType == "input_required":
		kind = "input_required"
	}
	tr.kinds[kind], tr.frames = append(tr.kinds[kind], value), append(tr.frames, frame)
	return s
}

// start calls a tool as a task, and polls that once.
func (tr *transcript) start(tool string, args harness.Args, meta string) harness.Params {
	params := harness.Params{Name: tool, Arguments: args}
	if tr.client.Era() == harness.Legacy {
		params.Task = &struct{}{}
	}
	task := harness.Params{TaskID: tr.do("tools/call", params, meta, nil).taskID()}
	require.NotEmpty(tr.t, task.TaskID, tool)
	tr.do("tasks/get", task, "", nil)
	return task
}

// endings makes a task that ends in each way, and calls await for each.
func (tr *transcript) endings(await func(harness.Params)) {
	cancelled := tr.start("slow_compute", harness.Args{"seconds": 60}, "")
	tr.do("tasks/cancel", cancelled, "", nil)
	for _, task := range []harness.Params{
		cancelled, tr.start("structured", harness.Args{"valid": true}, ""),
		tr.start("failing_job", harness.Args{}, ""), tr.start("protocol_error_job", harness.Args{}, ""),
	} {
		await(task)
		tr.do("tasks/get", task, "", nil)
	}
	tr.do("tasks/get", harness.Params{TaskID: "unknown"}, "", nil)
	tr.do("tools/list", harness.Params{}, "", nil)
}

func (tr *transcript) speakModern() {
	listen := func(task harness.Params) {
		tr.do("subscriptions/listen", harness.Params{Notifications: &harness.Subscription{TaskIDs: []string{task.TaskID}}}, "", nil)
	}
	tr.do("server/discover", harness.Params{}, "", nil)
	tr.endings(listen)
	listen(tr.start("count", harness.Args{"seconds": 0.1}, ""))

	asking := tr.start("confirm_delete", harness.Args{"filename": "a"}, "")
	_, err := tr.client.Await(tr.t.Context(), asking.TaskID)
	require.NoError(tr.t, err)
	require.Equal(tr.t, "input_required", tr.do("tasks/get", asking, "", nil).Result.Status)
	asking.InputResponses = map[string]harness.Answer{"confirm": {Action: "decline"}}
	tr.do("tasks/update", asking, "", nil)

	const withoutTasks = `{"io.modelcontextprotocol/protocolVersion":"2026-07-28","progressToken":"t",` +
		`"io.modelcontextprotocol/clientCapabilities":{"elicitation":{}}}`
	for _, tool := range []string{"count", "ask_age", "failing_job"} {
		tr.do("tools/call", harness.Params{Name: tool, Arguments: harness.Args{}}, withoutTasks, nil)
	}
	tr.do("tools/call", harness.Params{Name: "slow_compute", Arguments: harness.Args{"seconds": 60}}, withoutTasks, nil) // the fallback's advice
}

func (tr *transcript) speakLegacy() {
	tr.do("initialize", harness.Params{
		ProtocolVersion: harness.Legacy, Capabilities: json.RawMessage(`{}`), ClientInfo: json.RawMessage(`{"name":"a","version":"1"}`),
	}, "", nil)
	require.NoError(tr.t, tr.client.Initialize(tr.t.Context()))
	result := func(task harness.Params) { tr.do("tasks/result", task, "", nil) }
	tr.endings(result)
	result(tr.start("count", harness.Args{"seconds": 0.2}, `{"progressToken":7}`))
	result(tr.start("slow_compute", harness.Args{"seconds": "not a number"}, ""))

	asking := tr.start("ask_age", harness.Args{}, "")
	tr.do("tasks/result", asking, "", func(s sent) {
		if s.Method == "elicitation/create" {
			require.NoError(tr.t, tr.client.Cancel(tr.t.Context(), asking.TaskID))
		}
	})
	tr.do("tasks/list", harness.Params{}, "", nil)
	tr.do("tools/call", harness.Params{Name: "slow_compute", Arguments: harness.Args{"seconds": 60}}, "", nil) // the fallback's advice
}

func TestMessagesMeetTheOfficialSchemas(t *testing.T) {
	t.Parallel()
	fixture := harness.Fixture(t, "-fallback=500ms")
	var checks []check
	for era, speak := range map[harness.Era]func(*transcript){harness.Modern: (*transcript).speakModern, harness.Legacy: (*transcript).speakLegacy} {
		tr := &transcript{t: t, client: harness.NewClient(fixture.URL, harness.WithEra(era)), kinds: map[string][]json.RawMessage{}}
		speak(tr)
		assert.Equal(t, slices.Sorted(maps.Keys(officialSchemas[era])), slices.Sorted(maps.Keys(tr.kinds)), "the kinds of %s", era)
		for kind, values := range tr.kinds {
			for _, schema := range officialSchemas[era][kind] {
				for _, value := range values {
					checks = append(checks, check{schema, value})
				}
			}
		}
		for _, frame := range tr.frames {
			checks = append(checks, check{"core JSONRPCMessage", frame})
		}
	}
	validate(t, checks)
}

// A check is a message, and the schema that must accept it.
type check struct {
	Schema string          `json:"schema"`
	Value  json.RawMessage `json:"value"`
}

func validate(t *testing.T, checks []check) {
	faulty := check{"v2 CreateTaskResultV2", json.RawMessage(`{"resultType":"task"}`)} // shows that a fault would be found
	checks = append([]check{faulty}, checks...)
	input, err := json.Marshal(checks)
	require.NoError(t, err)
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "node", "validate.js")
	cmd.Dir, cmd.Stdin, cmd.Stderr = harness.Node(t, 20), bytes.NewReader(input), &stderr
	output, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	var faults []string
	require.NoError(t, json.Unmarshal(output, &faults))
	require.NotEmpty(t, faults)
	assert.Empty(t, faults[1:])
}
