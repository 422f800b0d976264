package wire

import (
	"encoding/base64"
	"strconv"
	"strings"
	"time"
)

// MethodLegacyStatus is the notification of a 2025-11-25 task's new status.
const MethodLegacyStatus = "notifications/tasks/status"

// HeaderFormerSession holds the IDs of a client's last sessions, which the server has
// forgotten. It is ours, and no protocol's.
const HeaderFormerSession = "Mcptasks-Former-Session-Id"

// MaxFormerSessions is the most IDs in that header.
const MaxFormerSessions = 8

// LegacyTask is a task as 2025-11-25 shows it.
type LegacyTask struct {
	TaskHead
	TTL          *int64 `json:"ttl"`
	PollInterval int64  `json:"pollInterval,omitempty"`
}

// LegacyHandle is the result of a call that became a task.
type LegacyHandle struct {
	Task LegacyTask `json:"task"`
}

// LegacyList is the result of tasks/list.
type LegacyList struct {
	Tasks      []LegacyTask `json:"tasks"`
	NextCursor string       `json:"nextCursor,omitempty"`
}

// LegacyMeta is the _meta of a message that belongs to a task.
type LegacyMeta struct {
	Related RelatedTask `json:"io.modelcontextprotocol/related-task"`
}

// RelatedTask names the task that a message belongs to.
type RelatedTask struct {
	TaskID string `json:"taskId"`
}

// RelatedTo returns the _meta of a message that belongs to a task.
func RelatedTo(taskID string) *LegacyMeta { return &LegacyMeta{RelatedTask{taskID}} }

// EncodeCursor names the place of a task in the list. A cursor grants nothing: a
// page only ever holds the caller's own tasks.
func EncodeCursor(created time.Time, id string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(strconv.FormatInt(created.UnixMicro(), 10) + " " + id))
}

// DecodeCursor undoes EncodeCursor.
func DecodeCursor(cursor string) (created time.Time, id string, err error) {
	decoded, undecodable := base64.RawURLEncoding.DecodeString(cursor)
	digits, id, _ := strings.Cut(string(decoded), " ")
	micros, err := strconv.ParseUint(digits, 10, 56) // up to the year 4253
	if undecodable != nil || err != nil || !IsTaskID(id) {
		return time.Time{}, "", InvalidParams("cursor is not one that this server gave")
	}
	return time.UnixMicro(int64(micros)), id, nil
}
