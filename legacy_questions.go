package mcptasks

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
)

// A 2025-11-25 client gets a task's question as a real request. mcp-go could
// match the response only within one session of one process, and not at all on
// stateless HTTP or the old SSE transport. So the request's id names the task and
// the question, and the adapters turn the response into a tasks/update, which
// goes through the server's usual checks on whichever replica it reaches.

const idPrefix = "mcptasks:"

// An id has repeatMark before the key, in place of the colon, if the question came
// with a request that the server ends on time, and so will come with the next too.
const repeatMark = "~"

func questionID(taskID, key string) string { return idPrefix + taskID + ":" + key }

// questionFrame is a stored question as a request.
func questionFrame(taskID, key string, question json.RawMessage, related, repeats bool) (frame, error) {
	var request struct {
		Method mcp.MCPMethod              `json:"method"`
		Params map[string]json.RawMessage `json:"params"`
	}
	if err := json.Unmarshal(question, &request); err != nil {
		return frame{}, err
	}
	if request.Params == nil {
		request.Params = map[string]json.RawMessage{}
	}
	if related {
		var meta map[string]json.RawMessage
		_ = json.Unmarshal(request.Params["_meta"], &meta) // there may be none
		put(&meta, mcp.RelatedTaskMetaKey, encode(relatedTask{taskID}))
		request.Params["_meta"] = encode(meta)
	}
	id := questionID(taskID, key)
	if repeats {
		id = idPrefix + taskID + repeatMark + key
	}
	return frame{parts: [][]byte{requestMessage(id, request.Method, encode(request.Params))}}, nil
}

// updateParams are the params of tasks/update. The last three are ours. Refusals
// holds the error with which a 2025-11-25 client responded. PutAside says that this
// only tells of a dialog that closed with its request, so the question stays open,
// and Unsupported that the client lacks the method.
type updateParams struct {
	TaskID         string                     `json:"taskId"`
	InputResponses map[string]json.RawMessage `json:"inputResponses"`
	Refusals       map[string]string          `json:"refusals,omitempty"`
	PutAside       bool                       `json:"putAside,omitempty"`
	Unsupported    bool                       `json:"unsupported,omitempty"`
}

// answerAsUpdate returns the request that stands for a response to one of our
// questions, or nil for any other message.
func answerAsUpdate(message []byte) json.RawMessage {
	if !bytes.Contains(message, []byte(idPrefix)) {
		return nil
	}
	var response struct {
		ID     string                   `json:"id"`
		Method string                   `json:"method"`
		Result json.RawMessage          `json:"result"`
		Error  *mcp.JSONRPCErrorDetails `json:"error"`
	}
	if json.Unmarshal(message, &response) != nil || response.Method != "" {
		return nil
	}
	question, ours := strings.CutPrefix(response.ID, idPrefix)
	end := strings.IndexAny(question, ":"+repeatMark)
	if !ours || end < 0 || !isTaskID(question[:end]) {
		return nil
	}
	taskID, mark, key := question[:end], question[end:end+1], question[end+1:]
	params := updateParams{TaskID: taskID, InputResponses: map[string]json.RawMessage{key: response.Result}}
	if response.Error != nil {
		clear(params.InputResponses)
		params.Refusals = map[string]string{key: "the client failed to answer: " + response.Error.Message}
		params.PutAside = mark == repeatMark && response.Error.Code == mcp.REQUEST_INTERRUPTED
		params.Unsupported = response.Error.Code == mcp.METHOD_NOT_FOUND
	}
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false) // limits apply to the answer as it was sent
	_ = encoder.Encode(params)   // its parts have just been decoded
	return requestMessage(idPrefix+rand.Text(), methodTasksUpdate, bytes.TrimSpace(encoded.Bytes()))
}

// isAnswer reports whether a request came from answerAsUpdate.
func isAnswer(req *request) bool {
	id, _ := req.id.(string)
	return req.Method == methodTasksUpdate && !req.meta.modern && strings.HasPrefix(id, idPrefix)
}
