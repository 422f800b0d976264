package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/mcptasks/mcptasks"
)

const (
	// beat is how often a watcher that cannot hear has its manager catch up.
	beat = time.Second
	// A statement that is cancelled between its commit and its NOTIFY tells
	// nobody, so even a watcher that hears well catches up every so many beats.
	beatsPerCatchUp = 30
	// trustedBeats is how many beats of silence pass before an echo is sent.
	trustedBeats = 3
	// deafBeats is how many lost echoes condemn a connection.
	deafBeats = 10
)

// A listener turns a namespace's notifications into stamps.
type listener struct {
	schema
	pool   *pgxpool.Pool
	logger *slog.Logger
	// noListen makes it only ask for a catch-up at each beat.
	noListen bool
}

// follow reports a namespace's changes until ctx ends.
func (l listener) follow(ctx context.Context, namespace string, changed func(mcptasks.Stamp)) {
	var warned time.Time
	for {
		if !l.noListen {
			err := l.listen(ctx, l.channel(namespace), changed)
			if ctx.Err() == nil && time.Since(warned) > time.Minute {
				warned = time.Now()
				l.logger.WarnContext(ctx, "mcptasks/postgres: cannot listen for changes, so polling for them", "error", err)
			}
		}
		if ctx.Err() == nil {
			changed(mcptasks.Stamp{})
		}
		if !sleep(ctx, beat) {
			return
		}
	}
}

// listen reports changes until its connection fails. A dead link and a pooler
// both fail silently, so in a silence it sends itself an echo by way of the pool.
func (l listener) listen(ctx context.Context, channel string, changed func(mcptasks.Stamp)) error {
	echo := "mcptasks:" + rand.Text()
	conn, err := l.subscribe(ctx, channel, echo)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	changed(mcptasks.Stamp{})

	// It starts in doubt, as a pooler is deaf from the first.
	for beats, silent := 1, trustedBeats; silent < trustedBeats+deafBeats; beats++ {
		inDoubt := silent >= trustedBeats
		heard, err := l.listenForBeat(ctx, conn, echo, inDoubt, changed)
		if err != nil {
			return err
		}
		if silent++; heard {
			silent = 0
		}
		if inDoubt && !heard || beats%beatsPerCatchUp == 0 {
			changed(mcptasks.Stamp{})
		}
	}
	return errors.New("notifications do not arrive; behind a transaction pooler, use WithoutListen")
}

// subscribe takes a connection out of the pool for good, and listens on it.
func (l listener) subscribe(ctx context.Context, channel, echo string) (*pgx.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, deafBeats*beat)
	defer cancel()
	pooled, err := l.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	conn := pooled.Hijack()
	// If this process freezes, its backend blocks in a write while it holds a
	// snapshot, which stops vacuum in the whole database. The timeout drops it.
	if _, err := conn.Exec(ctx, "LISTEN "+pgx.Identifier{channel}.Sanitize()+"; LISTEN "+pgx.Identifier{echo}.Sanitize()+
		"; SET tcp_user_timeout = '5s'"); err != nil {
		return nil, errors.Join(err, conn.Close(ctx))
	}
	return conn, nil
}

// listenForBeat reports changes for one beat, and whether anything arrived.
func (l listener) listenForBeat(
	ctx context.Context, conn *pgx.Conn, echo string, inDoubt bool, changed func(mcptasks.Stamp),
) (heard bool, err error) {
	var sender sync.WaitGroup
	defer sender.Wait()
	beatCtx, cancel := context.WithTimeout(ctx, beat)
	defer cancel()
	if inDoubt {
		sender.Go(func() { // beside the reader, which a busy pool must not hold up
			_, _ = l.pool.Exec(beatCtx, `SELECT pg_notify($1, '')`, echo) // failure shows as silence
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
			changed(parseStamp(notification.Payload))
		}
	}
}

func formatStamp(stamp mcptasks.Stamp) string {
	return fmt.Sprintf("%s %d %d %s", stamp.Phase, stamp.Epoch, stamp.Version, stamp.ID)
}

// parseStamp reads "phase epoch version id". Anything else is the zero Stamp.
func parseStamp(payload string) mcptasks.Stamp {
	fields := strings.SplitN(payload, " ", 4)
	if len(fields) != 4 {
		return mcptasks.Stamp{}
	}
	epoch, epochErr := strconv.ParseInt(fields[1], 10, 64)
	version, versionErr := strconv.ParseInt(fields[2], 10, 64)
	if epochErr != nil || versionErr != nil {
		return mcptasks.Stamp{}
	}
	return mcptasks.Stamp{ID: fields[3], Phase: mcptasks.Phase(fields[0]), Epoch: epoch, Version: version}
}
