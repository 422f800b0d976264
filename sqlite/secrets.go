package sqlite

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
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

const secretBytes = 32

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

// Scan implements [sql.Scanner]. A query for a task's pieces repeats the secret in each row, and it is parsed once.
func (s *secret) Scan(column any) (err error) {
	if key, _ := column.([]byte); s.key == nil || !bytes.Equal(key, s.key) {
		*s, err = parseSecret(bytes.Clone(key))
	}
	return err
}

func (s *secret) encrypt(plain []byte) []byte { return s.aead.Seal(nil, nil, plain, nil) }

func (s *secret) encryptEach(plain [][]byte) [][]byte {
	encrypted := make([][]byte, len(plain))
	for i := range plain {
		encrypted[i] = s.encrypt(plain[i])
	}
	return encrypted
}

// decrypt overwrites its argument.
func (s *secret) decrypt(encrypted []byte) ([]byte, error) {
	plain, err := s.aead.Open(encrypted[:0], nil, encrypted, nil)
	if err != nil {
		return nil, fmt.Errorf("a task's content is damaged: %w", err)
	}
	return plain, nil
}

// saveSecrets stores those of new tasks and returns their slots: first free ones, and then new ones.
func saveSecrets(tx *transaction, tasks []*newTask) (slots []int64, err error) {
	var slot int64
	err = tx.while([]any{&slot}, func() bool { slots = append(slots, slot); return len(slots) < len(tasks) },
		"SELECT slot FROM secrets INDEXED BY secrets_free WHERE free ORDER BY slot")
	for i := 0; i < len(slots) && err == nil; i++ {
		err = tx.run("UPDATE secrets SET free = false, secret = ? WHERE slot = ?", tasks[i].secret.key, slots[i])
	}
	if err != nil {
		return nil, err
	}
	var values []any
	for _, t := range tasks[len(slots):] {
		values = append(values, false, t.secret.key)
	}
	for slot, err = tx.insertRows("secrets", "free, secret", values); len(slots) < len(tasks); slot++ {
		slots = append(slots, slot)
	}
	return slots, err
}

// destroySecret keeps the row and its size, since anything else could make SQLite move others.
func destroySecret(tx *transaction, slot int64) error {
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
