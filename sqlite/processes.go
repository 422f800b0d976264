package sqlite

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/mcptasks/mcptasks/driver"
)

// Announce implements [driver.Store].
func (s *Store) Announce(ctx context.Context, namespace string, p driver.Process, ttl time.Duration) error {
	tools := jsonList(p.Tools)
	return s.writer.do(ctx, "announce", func(tx *transaction) error {
		at := now()
		err := tx.run("REPLACE INTO processes (namespace, name, expires_at, tools) VALUES (?, ?, ?, ?)",
			namespace, p.Name, at.Add(ttl).UnixMicro(), tools)
		if err != nil {
			return err
		}
		return tx.run("DELETE FROM processes WHERE expires_at <= ?", at.UnixMicro())
	})
}

// Processes implements [driver.Store].
func (s *Store) Processes(ctx context.Context, namespace string) (processes []driver.Process, err error) {
	var name string
	var tools []byte
	var damaged error
	err = s.readers.while(ctx, []any{&name, &tools}, func() bool {
		p := driver.Process{Name: name}
		damaged = json.Unmarshal(tools, &p.Tools)
		processes = append(processes, p)
		return damaged == nil
	}, "SELECT name, tools FROM processes WHERE namespace = ? AND expires_at > ?", namespace, now().UnixMicro())
	if err = cmp.Or(err, damaged); err != nil {
		return nil, wrap("list processes", err)
	}
	return processes, nil
}
