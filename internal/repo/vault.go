package repo

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// errMissingKey is the error for a task that another process may be able to read.
var errMissingKey = &wire.Error{
	Details: mcp.JSONRPCErrorDetails{Code: mcp.INTERNAL_ERROR, Message: "the task is encrypted with a key that this server lacks"},
	Cause:   task.ErrUnavailable,
}

// A vault turns tasks into records and back. With keys it encrypts all of their content on the way.
type vault []key

// A sealed value is its key's label, and then AES-256-GCM's nonce, text and tag. The label is
// a zero, with which no JSON begins, the format's number, and six bytes that name the key.
type key struct{ secret, label []byte }

func newVault(secrets [][]byte) (v vault) {
	for _, secret := range secrets {
		sum := sha256.Sum256(append([]byte("mcptasks key name"), secret...))
		v = append(v, key{secret: secret, label: append([]byte{0, 1}, sum[:6]...)})
	}
	return v
}

// A sealedState stands in an encrypted record for a secretState. The JSON of both is a stored format.
type (
	sealedState struct {
		Sealed []byte `json:"sealed"`
	}
	secretState struct {
		Message string          `json:"message,omitempty"`
		State   json.RawMessage `json:"state,omitempty"`
	}
)

// record returns t as it is stored. The state of a locked task stays as it was.
func (v vault) record(t *task.Task) driver.Record {
	rec := t.Record
	if t.Locked != nil {
		return rec
	}
	rec.State = t.EncodeState()
	if len(v) > 0 {
		rec.State = wire.Encode(sealedState{v.seal(rec.Namespace, rec.ID, "state", wire.Encode(secretState{rec.Message, rec.State}))})
		rec.Message, rec.Outcome = "", v.seal(rec.Namespace, rec.ID, "outcome", rec.Outcome)
	}
	return rec
}

// task undoes record. If it cannot, the task is locked.
func (v vault) task(rec driver.Record) *task.Task {
	t := &task.Task{Record: rec}
	if err := v.decode(t); err != nil {
		return &task.Task{Record: rec, Locked: err}
	}
	return t
}

func (v vault) decode(t *task.Task) (err error) {
	secret := secretState{t.Message, t.Record.State}
	if bytes.Contains(secret.State, []byte(`"sealed":"`)) { // most are not, and need no second decoding
		var sealed sealedState
		err = json.Unmarshal(secret.State, &sealed)
		if sealed.Sealed != nil {
			if sealed.Sealed, err = v.open(t.Namespace, t.ID, "state", sealed.Sealed); err == nil {
				secret = secretState{}
				err = json.Unmarshal(sealed.Sealed, &secret)
			}
		}
	}
	if err == nil {
		t.Outcome, err = v.open(t.Namespace, t.ID, "outcome", t.Outcome)
	}
	if err != nil {
		return err
	}
	t.Message, t.Record.State = secret.Message, nil
	if err := t.DecodeState(secret.State); err != nil {
		return fmt.Errorf("decode the state of task %s: %w", t.ID, err)
	}
	return nil
}

// cipher derives a key for one task. That binds each value to it, and keeps far below the
// number of values for which random nonces are safe.
func (k key) cipher(namespace, id string) cipher.AEAD {
	derived, _ := hkdf.Expand(sha256.New, k.secret, "mcptasks\x00"+namespace+"\x00"+id, 32) // these fail only for other sizes
	block, _ := aes.NewCipher(derived)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

// seal encrypts one part of a task, if there is a key.
func (v vault) seal(namespace, id, part string, value []byte) []byte {
	if len(v) == 0 || len(value) == 0 {
		return value
	}
	return v[0].cipher(namespace, id).Seal(slices.Clone(v[0].label), nil, value, []byte(part))
}

func (v vault) sealAll(rec *driver.Record, part string, values [][]byte) (sealed [][]byte) {
	for _, value := range values {
		sealed = append(sealed, v.seal(rec.Namespace, rec.ID, part, value))
	}
	return sealed
}

// open undoes seal, and passes on a value that was stored in clear.
func (v vault) open(namespace, id, part string, value []byte) ([]byte, error) {
	if len(value) == 0 || value[0] != 0 {
		return value, nil
	}
	for _, k := range v {
		if sealed, ok := bytes.CutPrefix(value, k.label); ok {
			opened, err := k.cipher(namespace, id).Open(nil, nil, sealed, []byte(part))
			if err != nil {
				return nil, fmt.Errorf("the %s of task %s has been altered, or is another task's: %w", part, id, err)
			}
			return opened, nil
		}
	}
	return nil, errMissingKey
}
