package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/mcptasks/mcptasks"
)

const (
	// beat is how often a watcher that cannot hear has its manager catch up.
	beat = time.Second
	// A statement that is cancelled between its commit and its NOTIFY tells
	// nobody, so even a watcher that hears well catches up every so many beats.
	beatsPerCatchUp = 30
	// deafBeats is how many beats of silence condemn a connection.
	deafBeats = 10
)

// channel names the notification channel of a namespace. Channels span the
// database, so it depends on the schema too.
func (s *Store) channel(namespace string) string { return "mcptasks:" + key(s.schema, namespace) }

// Watch implements [mcptasks.Store]. While it cannot listen, for whatever
// reason, it reports the zero Stamp every second and keeps trying.
func (s *Store) Watch(ctx context.Context, namespace string, changed func(mcptasks.Stamp)) error {
	var warned time.Time
	for {
		if !s.noListen {
			err := s.listen(ctx, s.channel(namespace), changed)
			if ctx.Err() == nil && time.Since(warned) > time.Minute {
				warned = time.Now()
				s.logger.WarnContext(ctx, "mcptasks/postgres: cannot listen for changes, so polling for them", "error", err)
			}
		}
		if ctx.Err() == nil {
			changed(mcptasks.Stamp{})
		}
		if !sleep(ctx, beat) {
			return ctx.Err()
		}
	}
}

// listen reports changes until its connection fails. A dead link and a pooler
// both fail silently, so each beat it sends itself an echo by way of the pool.
func (s *Store) listen(ctx context.Context, channel string, changed func(mcptasks.Stamp)) error {
	echo := "mcptasks:" + rand.Text()
	conn, err := s.subscribe(ctx, channel, echo)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	changed(mcptasks.Stamp{})

	for beats, silent := 1, 0; silent < deafBeats; beats++ {
		heard, err := s.listenForBeat(ctx, conn, echo, changed)
		if err != nil {
			return err
		}
		if silent++; heard {
			silent = 0
		}
		if !heard || beats%beatsPerCatchUp == 0 {
			changed(mcptasks.Stamp{})
		}
	}
	return errors.New("notifications do not arrive; behind a transaction pooler, use WithoutListen")
}

// subscribe takes a connection out of the pool for good, and listens on it.
func (s *Store) subscribe(ctx context.Context, channel, echo string) (*pgx.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, deafBeats*beat)
	defer cancel()
	pooled, err := s.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	conn := pooled.Hijack()
	if _, err := conn.Exec(ctx, "LISTEN "+pgx.Identifier{channel}.Sanitize()+"; LISTEN "+pgx.Identifier{echo}.Sanitize()); err != nil {
		return nil, errors.Join(err, conn.Close(ctx))
	}
	return conn, nil
}

// listenForBeat reports changes for one beat, and whether anything arrived.
func (s *Store) listenForBeat(ctx context.Context, conn *pgx.Conn, echo string, changed func(mcptasks.Stamp)) (heard bool, err error) {
	sent := make(chan struct{})
	defer func() { <-sent }()
	beatCtx, cancel := context.WithTimeout(ctx, beat)
	defer cancel()
	go func() { // beside the reader, which a busy pool must not hold up
		defer close(sent)
		_, _ = s.pool.Exec(beatCtx, `SELECT pg_notify($1, '')`, echo) // failure shows as silence
	}()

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
