package mcptasks_test

import (
	"testing"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/storetest"
)

func TestMemoryStore(t *testing.T) {
	storetest.Run(t, func(*testing.T) (a, b mcptasks.Store) {
		store := mcptasks.NewMemoryStore(1 << 30)
		return store, store
	})
}
