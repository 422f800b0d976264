package runner

import (
	"fmt"
	"sync"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/lazymap"
)

// A budget counts the memory that the requests of running tasks take up in this
// process; see mcptasks.Limits. Attempts charge it. It may be used concurrently.
type budget struct {
	limit int

	mu      sync.Mutex
	total   int
	byOwner map[string]int
}

// A charge is one attempt's part of a budget, whose lock guards it.
type charge struct {
	budget *budget
	owner  string
	bytes  int
}

// raise makes the charge bytes, if there is room. Half is kept from any one owner for
// the others. Work that has been accepted before is counted but never refused.
func (c *charge) raise(bytes int, accepted bool) error {
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	const refusal = "%w: the requests of running tasks may take up %d bytes of memory%s, and this one needs %d"
	switch more := bytes - c.bytes; {
	case accepted:
	case c.owner != "" && b.byOwner[c.owner]+more > b.limit/2:
		return fmt.Errorf(refusal, driver.ErrLimit, b.limit/2, " per owner", bytes)
	case b.total+more > b.limit:
		return fmt.Errorf(refusal, driver.ErrLimit, b.limit, "", bytes)
	}
	c.set(bytes)
	return nil
}

func (c *charge) release() {
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	c.set(0)
}

func (c *charge) set(bytes int) {
	b, more := c.budget, bytes-c.bytes
	c.bytes = bytes
	b.total += more
	lazymap.Add(&b.byOwner, c.owner, more)
}
