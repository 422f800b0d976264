package bridge

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/wire"
)

// This file takes a 2025-11-25 client's answers on HTTP; see wire.AnswerAsUpdate.

// An answerBody is a request body that turns an answer to one of our questions
// into a request. It reads nothing until mcp-go has made its checks and asks.
type answerBody struct {
	io.ReadCloser
	limit    int
	content  io.Reader
	isAnswer bool
	// swept is mcp-go's response to an answer, which the client does not get.
	swept bytes.Buffer
}

func (b *answerBody) Read(p []byte) (int, error) {
	if b.content == nil {
		head, err := io.ReadAll(io.LimitReader(b.ReadCloser, int64(b.limit)))
		if err != nil {
			return 0, err
		}
		b.content = io.MultiReader(bytes.NewReader(head), b.ReadCloser)
		if update := wire.AnswerAsUpdate(head); update != nil && len(head) < b.limit {
			b.content, b.isAnswer = bytes.NewReader(update), true
		}
	}
	return b.content.Read(p)
}

// acknowledge responds to a client's answer, as the transport does to any response.
func acknowledge(w http.ResponseWriter, reply *parcel) {
	w.Header().Del("Content-Type")
	w.Header().Del("Content-Length")
	if reply != nil && reply.Code != 0 {
		w.WriteHeader(http.StatusBadRequest)
	} else {
		w.WriteHeader(http.StatusAccepted)
	}
}

// putBack returns to a session the notifications in a stream of events. mcp-go
// empties a session's queue into the response to any request, and an answer has none.
func putBack(h Handler, session server.ClientSession, events []byte) {
	for line := range bytes.Lines(events) {
		var n mcp.JSONRPCNotification
		data, ok := bytes.CutPrefix(line, []byte("data:"))
		if ok && json.Unmarshal(data, &n) == nil && n.Method != "" && !outdated(h, n) {
			offerNotification(session, n)
		}
	}
}

// outdated reports whether n tells of a status that its task has since left.
func outdated(h Handler, n mcp.JSONRPCNotification) bool {
	id, _ := n.Params.AdditionalFields["taskId"].(string)
	status, _ := n.Params.AdditionalFields["status"].(string)
	return n.Method == wire.MethodLegacyStatus && h.Outdated(id, status)
}
