package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/mcptasks/mcptasks/driver"
	"github.com/mcptasks/mcptasks/internal/async"
)

const (
	// beat is how often a listener that cannot hear has its manager catch up.
	beat = time.Second
	// trustedBeats is how many beats of silence pass before an echo is sent.
	trustedBeats = 3
	// deafBeats is how many lost echoes make River poll, and deadBeats how many condemn a connection.
	deafBeats, deadBeats = 3, 10

	// dropFrozenClient has the server close a connection whose process has stopped reading.
	// Its backend would block in a write, with whatever locks and snapshot it holds.
	dropFrozenClient = "tcp_user_timeout = '5s'"
)

// A listener turns notifications into changes.
type listener struct {
	db     *database
	leases *leases
	// disabled makes it only ask for a catch-up at each beat.
	disabled bool
	// deaf is set while notifications do not arrive.
	deaf atomic.Bool
}

// Watch implements [driver.Store]. While it cannot listen, for whatever
// reason, it reports the zero Change every second and keeps trying.
func (l *listener) Watch(ctx context.Context, namespace string, changed func(driver.Change)) error {
	defer l.leases.openPool()()
	for {
		if !l.disabled {
			err := l.listen(ctx, l.db.channel(namespace), changed)
			if ctx.Err() != nil {
				return ctx.Err()
			}
			l.deaf.Store(true)
			l.db.warn("cannot listen for changes, so polling for them", l.db.followPrimary(err))
		}
		changed(driver.Change{})
		if !async.Sleep(ctx, beat, nil) {
			return ctx.Err()
		}
	}
}

// listen reports changes until its connection fails. A dead link and a pooler
// both fail silently, so in a silence it sends itself an echo by way of the pool.
func (l *listener) listen(ctx context.Context, channel string, changed func(driver.Change)) error {
	echo, reconnected := "mcptasks:"+rand.Text(), l.db.reconnected.Load()
	conn, err := l.subscribe(ctx, channel, echo)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	changed(driver.Change{})

	// It starts in doubt, as a pooler is deaf from the first.
	for silent := trustedBeats; silent < trustedBeats+deadBeats; {
		heard, err := l.listenForBeat(ctx, conn, echo, silent >= trustedBeats, changed)
		switch silent++; {
		case err != nil:
			return err
		case l.db.reconnected.Load() != reconnected:
			return errors.New("the primary has moved")
		case heard:
			silent = 0
			l.deaf.Store(false)
		case silent > trustedBeats:
			changed(driver.Change{})
			l.deaf.CompareAndSwap(false, silent >= trustedBeats+deafBeats)
		}
	}
	return errors.New("notifications do not arrive; behind a transaction pooler, use WithoutListen")
}

// subscribe takes a connection out of the pool for good, and listens on it.
func (l *listener) subscribe(ctx context.Context, channel, echo string) (*pgx.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, deadBeats*beat)
	defer cancel()
	pooled, err := l.db.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	conn := pooled.Hijack()
	if _, err := conn.Exec(ctx, `LISTEN "`+channel+`"; LISTEN "`+echo+`"; SET `+dropFrozenClient); err != nil {
		return nil, errors.Join(err, conn.Close(ctx))
	}
	return conn, nil
}

// listenForBeat reports changes for one beat, and whether anything arrived.
func (l *listener) listenForBeat(ctx context.Context, conn *pgx.Conn, echo string, inDoubt bool, changed func(driver.Change)) (heard bool, err error) {
	var sender sync.WaitGroup
	defer sender.Wait()
	beatCtx, cancel := context.WithTimeout(ctx, beat)
	defer cancel()
	if inDoubt {
		sender.Go(func() { // beside the reader, which a busy pool must not hold up
			_, err := l.db.pool.Exec(beatCtx, `SELECT pg_notify($1, '')`, echo)
			_ = l.db.followPrimary(err) // failure shows as silence
		})
	}

	for {
		notification, err := conn.WaitForNotification(beatCtx)
		switch {
		case err != nil && ctx.Err() == nil && beatCtx.Err() != nil && !conn.IsClosed():
			return heard, nil
		case err != nil:
			return false, fmt.Errorf("waiting for a notification: %w", err)
		case notification == nil:
			return false, errors.New("the pool's OnNotification handler takes the notifications")
		}
		heard = true
		if notification.Channel != echo {
			changed(parseChange(notification.Payload))
		}
	}
}

// formatChange returns a notification without its first field, the due time in microseconds,
// which for a new record only the database knows. The last three may hold any character.
func formatChange(c driver.Change) string {
	return fmt.Sprintf("%d %d %d %d %s %s %s%s%s", c.Epoch, c.Version, len(c.ID), len(c.Tool), c.Phase, c.Place, c.ID, c.Tool, c.Stage)
}

// parseChange returns the zero Change for what it cannot read.
func parseChange(payload string) driver.Change {
	fields := strings.SplitN(payload, " ", 8)
	if len(fields) < 8 {
		return driver.Change{}
	}
	var numbers [5]int64
	for i := range numbers {
		numbers[i], _ = strconv.ParseInt(fields[i], 10, 64) // the due time may be empty
	}
	id, tool, names := numbers[3], numbers[3]+numbers[4], fields[7]
	if id < 0 || tool < id || tool > int64(len(names)) {
		return driver.Change{}
	}
	c := driver.Change{
		Epoch: numbers[1], Version: numbers[2], Phase: driver.Phase(fields[5]), Place: driver.Place(fields[6]),
		ID: names[:id], Tool: names[id:tool], Stage: driver.Stage(names[tool:]),
	}
	if fields[0] != "" {
		c.DueAt = time.UnixMicro(numbers[0])
	}
	return c
}
