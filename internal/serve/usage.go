package serve

import (
	"fmt"
	"sync"
	"time"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/lazymap"
)

// usageAge is how long a figure of an owner's bytes is believed.
const usageAge = 5 * time.Second

// usage holds each owner to its limit of bytes in a database. It goes by figures that it fetches
// in the background, so that no call waits for one, but refuses only on a fresh figure.
type usage struct {
	*Server

	// measured holds the owners whose bytes have been asked for since a time, and over says when
	// each was found to be past the limit.
	mu       sync.Mutex
	since    time.Time
	measured map[string]bool
	over     map[string]time.Time
}

// check refuses an owner that is past its limit.
func (u *usage) check(owner string) error {
	if owner == "" || !u.repo.Durable() { // the memory store has a limit of its own
		return nil
	}
	u.mu.Lock()
	if time.Since(u.since) >= usageAge {
		u.since, u.measured = time.Now(), nil
	}
	measured := u.measured[owner]
	lazymap.Put(&u.measured, owner, true)
	found, over := u.over[owner]
	u.mu.Unlock()

	if over && time.Since(found) >= usageAge {
		over = u.measure(owner)
	} else if !measured {
		u.life.Loops.Go(func() { u.measure(owner) })
	}
	if over {
		return fmt.Errorf("%w: %d bytes stored for one owner", driver.ErrLimit, u.limits.OwnerBytes)
	}
	return nil
}

// measure reports whether an owner is past its limit.
func (u *usage) measure(owner string) bool {
	bytes, err := u.repo.Usage(u.life.Accepting, owner)
	over := err == nil && bytes >= u.limits.OwnerBytes // the create itself reports a store that is down
	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.over, owner)
	if over {
		lazymap.Put(&u.over, owner, time.Now())
	}
	return over
}
