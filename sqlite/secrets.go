package sqlite

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
)

// Deleting a row does not erase it. SQLite zeroes the space that the row has now, but when it
// rebalances a tree it leaves old copies of rows in the unused parts of pages, where no
// statement reaches them.
//
// So each task's content is encrypted with a secret of its own, and the secrets are in a table
// that is never rebalanced. A secret has just one place in the file, and overwriting it there
// makes every copy of the content unreadable. This hides nothing while the task exists, since
// its secret is in the same file.

const (
	secretBytes = 32
	// encryptionOverhead is the nonce and the tag of each value.
	encryptionOverhead = 28
)

// A secret encrypts the content of one task.
type secret struct {
	key  []byte
	aead cipher.AEAD
}

func newSecret() secret {
	key := make([]byte, secretBytes)
	rand.Read(key)
	s, _ := parseSecret(key) // it fails only for a key of the wrong length
	return s
}

func parseSecret(key []byte) (secret, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return secret{}, fmt.Errorf("a task's secret is damaged: %w", err)
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return secret{key, aead}, err
}

func (s secret) encrypt(plain []byte) []byte { return s.aead.Seal(nil, nil, plain, nil) }

func (s secret) encryptEach(plain [][]byte) [][]byte {
	encrypted := make([][]byte, len(plain))
	for i := range plain {
		encrypted[i] = s.encrypt(plain[i])
	}
	return encrypted
}

// decrypt overwrites its argument.
func (s secret) decrypt(encrypted []byte) ([]byte, error) {
	plain, err := s.aead.Open(encrypted[:0], nil, encrypted, nil)
	if err != nil {
		return nil, fmt.Errorf("a task's content is damaged: %w", err)
	}
	return plain, nil
}

// saveSecret uses the slot of a destroyed secret, if there is any.
func saveSecret(tx *transaction, s secret) (slot int64, err error) {
	if !tx.noFreeSlot {
		err = tx.scan([]any{&slot}, "SELECT slot FROM secrets INDEXED BY secrets_free WHERE free ORDER BY slot LIMIT 1")
		tx.noFreeSlot = errors.Is(err, sql.ErrNoRows)
	}
	if tx.noFreeSlot {
		return tx.insert("INSERT INTO secrets (free, secret) VALUES (false, ?)", s.key)
	}
	if err != nil {
		return 0, err
	}
	return slot, tx.run("UPDATE secrets SET free = false, secret = ? WHERE slot = ?", s.key, slot)
}

// destroySecret keeps the row and its size, since anything else could make SQLite move others.
func destroySecret(tx *transaction, slot int64) error {
	tx.noFreeSlot = false
	return tx.run("UPDATE secrets SET free = true, secret = ? WHERE slot = ?", make([]byte, secretBytes), slot)
}

// ownerDigest stands for an owner wherever SQLite must compare them, and so cannot be encrypted.
func ownerDigest(name string) string {
	if name == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:16])
}
