//go:build unix

package sqlite

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mcptasks/mcptasks/driver"
)

func TestTwoProcessesEraseUnderTraffic(t *testing.T) {
	needSharing(t)
	path := tempPath(t)
	servers := []*server{startServer(t, path), startServer(t, path)}
	ids := [][]string{servers[0].complete(8), servers[1].complete(8)}
	for _, server := range servers {
		server.must("keep-busy")
	}
	spread(2, 2, func(i int) {
		for _, id := range ids[i] {
			assert.Equal(t, "ok", servers[i].ask("erase "+id))
		}
	})
	for _, server := range servers {
		server.kill()
	}
	s := mustOpen(t, path)
	for _, id := range append(ids[0], ids[1]...) {
		_, err := s.Get(t.Context(), "", id)
		assert.ErrorIs(t, err, driver.ErrNotFound)
	}
	assertIntact(t, s)
}
