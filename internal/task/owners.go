package task

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// A stored owner begins with its kind, so that no two kinds collide. The empty owner stands
// for whoever has a task's ID.
const (
	OwnerUser    = "user:"    // and the name that the server gave
	OwnerSession = "session:" // and a hash
	OwnerToken   = "token:"   // and a hash of credentials
	OwnerStdio   = "stdio"
)

// defaultPrefix begins the name of each default owner, and no other.
const defaultPrefix = "mcptasks:"

// OwnerName returns the name by which the API shows a stored owner.
func OwnerName(owner string) string {
	if name, ok := strings.CutPrefix(owner, OwnerUser); ok || owner == "" {
		return name
	}
	return defaultPrefix + owner
}

// OwnerNamed undoes OwnerName.
func OwnerNamed(name string) string {
	if owner, ok := strings.CutPrefix(name, defaultPrefix); ok && (owner == OwnerStdio || NeedsAccessKey(owner)) {
		return owner
	}
	return OwnerUser + name
}

// NeedsAccessKey reports whether an owner may not outlast its host's session, so that a later one
// needs the advice's key.
func NeedsAccessKey(owner string) bool {
	return strings.HasPrefix(owner, OwnerSession) || strings.HasPrefix(owner, OwnerToken)
}

// AdviceKey returns the task's key, if its owner needs one. That of a task which was stored
// without one is made from its owner.
func (t *Task) AdviceKey() string {
	if t.AccessKey != "" || t.Locked != nil || !NeedsAccessKey(t.Owner) {
		return t.AccessKey
	}
	mac := hmac.New(sha256.New, []byte(t.Owner))
	mac.Write([]byte(t.ID))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}
