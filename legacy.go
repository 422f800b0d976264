package mcptasks

import (
	"encoding/base64"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
)

// This file is a task as 2025-11-25 shows it.

const methodLegacyStatus = "notifications/tasks/status"

type legacyTask struct {
	taskHead
	TTL          *int64 `json:"ttl"`
	PollInterval int64  `json:"pollInterval,omitempty"`
}

type legacyHandle struct {
	Task legacyTask `json:"task"`
}

type legacyList struct {
	Tasks      []legacyTask `json:"tasks"`
	NextCursor string       `json:"nextCursor,omitempty"`
}

type legacyMeta struct {
	Related relatedTask `json:"io.modelcontextprotocol/related-task"`
}

type relatedTask struct {
	TaskID string `json:"taskId"`
}

func legacyView(rec *Record, now time.Time) legacyTask {
	view := legacyTask{headOf(rec), millisOrNull(rec.ttl(now)), rec.pollInterval(now).Milliseconds()}
	if rec.Status == mcp.TaskStatusCompleted {
		if s, _ := rec.state(); s.ToolError {
			view.Status = mcp.TaskStatusFailed
		}
	}
	return view
}

// retentionFor returns the retention that params.task gets.
func (l *Limits) retentionFor(task json.RawMessage) (time.Duration, error) {
	var params struct {
		TTL *float64 `json:"ttl"`
	}
	if json.Unmarshal(task, &params) != nil {
		return 0, invalidParams("task must be an object, and its ttl a number of milliseconds")
	}
	if params.TTL == nil {
		return l.Retention, nil
	}
	ms := min(max(*params.TTL, 1000), float64(maxDuration.Milliseconds()))
	return min(time.Duration(ms)*time.Millisecond, l.ClientRetention), nil
}

// A cursor is the place of a task in the list. It grants nothing: a page only
// ever holds the caller's own tasks.
func encodeCursor(rec *Record) string {
	return base64.RawURLEncoding.EncodeToString([]byte(strconv.FormatInt(rec.CreatedAt.UnixMicro(), 10) + " " + rec.ID))
}

func decodeCursor(cursor string) (created time.Time, id string, err error) {
	invalid := invalidParams("cursor is not one that this server gave")
	decoded, err := base64.RawURLEncoding.DecodeString(cursor)
	if err != nil {
		return time.Time{}, "", invalid
	}
	digits, id, _ := strings.Cut(string(decoded), " ")
	micros, err := strconv.ParseUint(digits, 10, 56) // up to the year 4253
	if err != nil || !isTaskID(id) {
		return time.Time{}, "", invalid
	}
	return time.UnixMicro(int64(micros)), id, nil
}
