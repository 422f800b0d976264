package mcptasks

import (
	"fmt"
	"slices"
	"time"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/memstore"
	"github.com/mcptasks/mcptasks/internal/task"
)

// A Store keeps tasks: [NewMemoryStore], or one of package sqlite or postgres. Package driver
// says how to write another.
type Store = driver.Store

const defaultMemoryBytes = 1 << 30

// NewMemoryStore returns a [Store] that lasts as long as the process. A manager without
// [WithStore] uses one of 1 GiB.
//
// It refuses new tasks while it holds maxBytes, or their owner a quarter of
// that, and drops no task before its retention is over. Tasks already accepted may take it to twice
// those sizes; past that a step or a result fails with [ErrLimit].
func NewMemoryStore(maxBytes int64) Store {
	if maxBytes <= 0 {
		panic(fmt.Sprintf("mcptasks: NewMemoryStore needs a positive size, not %d", maxBytes))
	}
	return memstore.New(maxBytes, time.Now)
}

// WithStore keeps tasks in store. The default is a memory store, whose tasks
// end with the process. Close a store after [Manager.Shutdown].
func WithStore(store Store) Option {
	return func(c *config) {
		c.require(store != nil, "WithStore needs a store, not nil")
		c.store = store
	}
}

// WithNamespace separates this server's tasks from those of other servers that
// share its store. Replicas of one server use the same name. The default is "".
func WithNamespace(name string) Option {
	return func(c *config) {
		if name != "" {
			c.problems = append(c.problems, task.CheckName("a namespace", name))
		}
		c.namespace = name
	}
}

// WithEncryption encrypts all that a task stores of its content: the call, the
// saved context, steps, questions, answers, signals, output, the status message and the
// outcome. Each key is 32 random bytes. The first encrypts, and any of them decrypts,
// so a key is rotated by adding the new one last on every replica, then moving it
// first, and dropping the old one once its tasks have expired.
//
// Tasks stored in clear still open. A task whose key is missing gives [ErrUnavailable], and
// waits for a process that has the key. It can still be listed, inspected, cancelled and deleted.
func WithEncryption(keys ...[]byte) Option {
	return func(c *config) {
		c.require(len(keys) > 0, "WithEncryption needs a key")
		c.require(c.keys == nil, "WithEncryption was given twice; put all keys in one")
		for _, key := range keys {
			c.require(len(key) == 32, "WithEncryption needs keys of 32 bytes, not %d", len(key))
			c.keys = append(c.keys, slices.Clone(key))
		}
	}
}
