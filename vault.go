package mcptasks

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/wire"
)

// WithEncryption encrypts all that a task stores of its content: the call, the
// saved context, steps, questions, answers, signals, the status message and the
// outcome. Each key is 32 random bytes. The first encrypts, and any of them decrypts,
// so a key is rotated by adding the new one last on every replica, then moving it
// first, and dropping the old one once its tasks have expired.
//
// Tasks stored in clear still open. One whose key is missing is an error, and is
// left as it is. Turn this on only once no release without it uses the store.
func WithEncryption(keys ...[]byte) Option {
	return func(c *config) {
		c.require(len(keys) > 0, "WithEncryption needs a key")
		c.require(c.keys == nil, "WithEncryption was given twice; put all keys in one")
		for _, secret := range keys {
			c.require(len(secret) == 32, "WithEncryption needs keys of 32 bytes, not %d", len(secret))
			sum := sha256.Sum256(append([]byte("mcptasks key name"), secret...))
			c.keys = append(c.keys, key{secret: slices.Clone(secret), label: append([]byte{sealedMark, sealedFormat}, sum[:6]...)})
		}
	}
}

// A sealed value is a label, which is these two bytes and six that name the key,
// and then AES-256-GCM's nonce, text and tag. No JSON begins with a zero.
const sealedMark, sealedFormat = 0, 1

type key struct{ secret, label []byte }

var errMissingKey = &wire.Error{
	Details: mcp.JSONRPCErrorDetails{Code: mcp.INTERNAL_ERROR, Message: "the task is encrypted with a key that this server lacks"},
	Cause:   errStore,
}

var missingKeyWarning = "mcptasks: " + errMissingKey.Error() + "; add that key to WithEncryption"

// A vault is a catalog that encrypts on the way in and decrypts on the way out.
// Without keys it only refuses what is encrypted.
type vault struct {
	Catalog
	keys []key
}

// A sealedState is the state of an encrypted task, with its message inside. What a
// catalog needs stays in clear. Its JSON is a stored format.
type sealedState struct {
	ToolError bool       `json:"toolError,omitempty"`
	Sealed    []byte     `json:"sealed"`
	Marks     savedMarks `json:"marks,omitzero"`
}

type secretState struct {
	Message string          `json:"message,omitempty"`
	State   json.RawMessage `json:"state,omitempty"`
}

// isSealed reports whether a record's state is encrypted.
func isSealed(rec *Record) bool {
	state := bytes.TrimPrefix(rec.State, []byte(toolErrorState))
	return len(state) > 0 && bytes.HasPrefix(state[1:], []byte(`"sealed":`))
}

// cipherFor derives a key for one task, which binds each value to it, and keeps far
// below the number of values for which random nonces are safe.
func cipherFor(k key, namespace, id string) cipher.AEAD {
	derived, _ := hkdf.Expand(sha256.New, k.secret, "mcptasks\x00"+namespace+"\x00"+id, 32) // these fail only for other sizes
	block, _ := aes.NewCipher(derived)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

// seal encrypts one part of a task.
func (v vault) seal(rec *Record, part string, value []byte) []byte {
	if len(value) == 0 {
		return nil
	}
	return cipherFor(v.keys[0], rec.Namespace, rec.ID).Seal(slices.Clone(v.keys[0].label), nil, value, []byte(part))
}

func (v vault) open(namespace, id, part string, value []byte) ([]byte, error) {
	if len(value) == 0 || value[0] != sealedMark {
		return value, nil
	}
	for _, k := range v.keys {
		if sealed, ok := bytes.CutPrefix(value, k.label); ok {
			opened, err := cipherFor(k, namespace, id).Open(nil, nil, sealed, []byte(part))
			if err != nil {
				return nil, fmt.Errorf("the %s of task %s has been altered, or is another task's: %w", part, id, err)
			}
			return opened, nil
		}
	}
	return nil, errMissingKey
}

// sealRecord encrypts rec in place, and returns its journal entries encrypted.
func (v vault) sealRecord(rec *Record, entries [][]byte) [][]byte {
	if len(v.keys) == 0 {
		return entries
	}
	secret := wire.Encode(secretState{rec.Message, rec.State})
	rec.State = wire.Encode(sealedState{
		ToolError: rec.Stage() == StageToolError, Sealed: v.seal(rec, "state", secret),
		Marks: savedMarks{rec.Marks.Stage, rec.Marks.WakeAt, rec.Marks.Owed},
	})
	rec.Message, rec.Outcome = "", v.seal(rec, "outcome", rec.Outcome)
	sealed := make([][]byte, len(entries))
	for i, entry := range entries {
		sealed[i] = v.seal(rec, "journal", entry)
	}
	return sealed
}

// openRecord decrypts rec in place, or leaves it alone.
func (v vault) openRecord(rec *Record) error {
	outcome, err := v.open(rec.Namespace, rec.ID, "outcome", rec.Outcome)
	if err != nil || !isSealed(rec) {
		return err
	}
	var sealed sealedState
	var secret secretState
	if err := json.Unmarshal(rec.State, &sealed); err != nil {
		return err
	}
	opened, err := v.open(rec.Namespace, rec.ID, "state", sealed.Sealed)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(opened, &secret); err != nil {
		return err
	}
	rec.Message, rec.State, rec.Outcome = secret.Message, secret.State, outcome
	return nil
}

func (v vault) opened(rec Record, err error) (Record, error) {
	if err == nil {
		err = v.openRecord(&rec)
	}
	if err != nil {
		return Record{}, err
	}
	return rec, nil
}

// openedPage leaves a record that does not open sealed, and says why in its message.
func (v vault) openedPage(page []Record, err error) ([]Record, error) {
	for i := range page {
		if err := v.openRecord(&page[i]); err != nil {
			page[i].Message = err.Error()
		}
	}
	return page, err
}

// lacksKey reports whether a record of a page was left sealed for want of its key.
func lacksKey(rec *Record) bool { return isSealed(rec) && rec.Message == errMissingKey.Error() }

func (v vault) Create(ctx context.Context, rec Record, journal [][]byte, quota Quota) (Record, error) {
	journal = v.sealRecord(&rec, journal)
	return v.opened(v.Catalog.Create(ctx, rec, journal, quota))
}

func (v vault) Get(ctx context.Context, namespace, id string) (Record, error) {
	return v.opened(v.Catalog.Get(ctx, namespace, id))
}

func (v vault) Update(ctx context.Context, namespace, id string, edit func(*Edit) error) (Record, error) {
	return v.opened(v.Catalog.Update(ctx, namespace, id, func(e *Edit) error {
		if err := v.openRecord(&e.Record); err != nil {
			return err
		}
		if err := edit(e); err != nil {
			return err
		}
		e.Append = v.sealRecord(&e.Record, e.Append)
		return nil
	}))
}

func (v vault) List(ctx context.Context, q Query) ([]Record, error) {
	return v.openedPage(v.Catalog.List(ctx, q))
}

func (v vault) Find(ctx context.Context, s Search) ([]Record, error) {
	return v.openedPage(v.Catalog.Find(ctx, s))
}

func (v vault) JournalPage(ctx context.Context, namespace, id string, skip, maxBytes int) ([][]byte, bool, error) {
	sealed, more, err := v.Catalog.JournalPage(ctx, namespace, id, skip, maxBytes)
	entries := make([][]byte, len(sealed))
	for i := 0; err == nil && i < len(sealed); i++ {
		entries[i], err = v.open(namespace, id, "journal", sealed[i])
	}
	return entries, more, err
}
