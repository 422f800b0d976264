package wire

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
)

// A 2025-11-25 client gets a task's question as a real request. mcp-go could
// match the response only within one session of one process, and not at all on
// stateless HTTP or the old SSE transport. So the request's id names the task and
// the question, and the adapters turn the response into a tasks/update, which
// goes through the server's usual checks on whichever replica it reaches.

// IDPrefix begins each request id and requestState that we make up.
const IDPrefix = "mcptasks:"

// An id has repeatMark before the key, in place of the colon, if the question came
// with a request that the server ends on time, and so will come with the next too.
// Before that, all but a question's first request have countMark and their number.
const (
	repeatMark = "~"
	countMark  = "#"
)

// An Asking is one request that asks a question.
type Asking struct {
	TaskID, Key string
	// SentBefore counts the requests that have asked the same before.
	SentBefore int
	// Related is set if the client knows that it has a task, and Repeats as for repeatMark.
	Related, Repeats bool
}

// QuestionID names the question, whichever request asks it, and is the id of the first.
func (a Asking) QuestionID() string { return IDPrefix + a.TaskID + ":" + a.Key }

// ID is the request's.
func (a Asking) ID() string {
	id := IDPrefix + a.TaskID
	if a.SentBefore > 0 {
		id += countMark + strconv.Itoa(a.SentBefore)
	}
	if a.Repeats {
		return id + repeatMark + a.Key
	}
	return id + ":" + a.Key
}

// ParseAsking undoes [Asking.ID].
func ParseAsking(id string) (a Asking, ok bool) {
	rest, ours := strings.CutPrefix(id, IDPrefix)
	end := strings.IndexAny(rest, ":"+repeatMark)
	if !ours || end < 0 {
		return Asking{}, false
	}
	taskID, count, _ := strings.Cut(rest[:end], countMark)
	a = Asking{TaskID: taskID, Key: rest[end+1:], Repeats: rest[end:end+1] == repeatMark}
	a.SentBefore, _ = strconv.Atoi(count) // the last line catches a bad one
	return a, IsTaskID(taskID) && a.ID() == id
}

// Cancellation tells the client that the request needs no response.
func (a Asking) Cancellation(reason string) Frame {
	params := struct {
		RequestID string      `json:"requestId"`
		Reason    string      `json:"reason"`
		Meta      *LegacyMeta `json:"_meta,omitempty"`
	}{RequestID: a.ID(), Reason: reason}
	if a.Related {
		params.Meta = RelatedTo(a.TaskID)
	}
	return Call(nil, mcp.MethodNotificationCancelled, Encode(params))
}

// Request is a stored question as the request.
func (a Asking) Request(question json.RawMessage) (Frame, error) {
	var request struct {
		Method mcp.MCPMethod              `json:"method"`
		Params map[string]json.RawMessage `json:"params"`
	}
	if err := json.Unmarshal(question, &request); err != nil {
		return Frame{}, err
	}
	if request.Params == nil {
		request.Params = map[string]json.RawMessage{}
	}
	if Text(request.Params["mode"]) == mcp.ElicitationModeURL && request.Params["elicitationId"] == nil {
		request.Params["elicitationId"] = Encode(a.QuestionID()) // only this era needs one
	}
	if a.Related {
		meta := map[string]json.RawMessage{}
		if Present(request.Params["_meta"]) {
			_ = json.Unmarshal(request.Params["_meta"], &meta) // mcp-go encoded it
		}
		meta[mcp.RelatedTaskMetaKey] = Encode(RelatedTask{a.TaskID})
		request.Params["_meta"] = Encode(meta)
	}
	return Call(a.ID(), request.Method, Encode(request.Params)), nil
}

// UpdateParams are the params of tasks/update. The last four are ours. RespondsTo is the
// id of a 2025-11-25 client's response, and Refusals holds its error, if any. PutAside says that this
// only tells of a dialog that closed with its request, so the question stays open,
// and Unsupported that the client lacks the method.
type UpdateParams struct {
	TaskID         string                     `json:"taskId"`
	InputResponses map[string]json.RawMessage `json:"inputResponses"`
	RespondsTo     string                     `json:"respondsTo,omitempty"`
	Refusals       map[string]string          `json:"refusals,omitempty"`
	PutAside       bool                       `json:"putAside,omitempty"`
	Unsupported    bool                       `json:"unsupported,omitempty"`
}

// AnswerAsUpdate returns the request that stands for a response to one of our
// questions, or nil for any other message.
func AnswerAsUpdate(message []byte) json.RawMessage {
	if !bytes.Contains(message, []byte(IDPrefix)) {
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
	asking, ours := ParseAsking(response.ID)
	if !ours {
		return nil
	}
	key := asking.Key
	params := UpdateParams{TaskID: asking.TaskID, RespondsTo: response.ID, InputResponses: map[string]json.RawMessage{key: response.Result}}
	if response.Error != nil {
		clear(params.InputResponses)
		params.Refusals = map[string]string{key: "the client failed to answer: " + response.Error.Message}
		params.PutAside = asking.Repeats && response.Error.Code == mcp.REQUEST_INTERRUPTED
		params.Unsupported = response.Error.Code == mcp.METHOD_NOT_FOUND
	}
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false) // limits apply to the answer as it was sent
	_ = encoder.Encode(params)   // its parts have just been decoded
	return Call(IDPrefix+rand.Text(), MethodTasksUpdate, bytes.TrimSpace(encoded.Bytes())).Bytes()
}
