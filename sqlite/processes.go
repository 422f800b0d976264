package sqlite

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/mcptasks/mcptasks/driver"
)

// processes keeps the notes by which managers announce themselves.
type processes struct{ *database }

// Announce implements [driver.Store].
func (ps *processes) Announce(ctx context.Context, namespace string, p driver.Process, ttl time.Duration) error {
	tools := jsonList(p.Tools)
	return ps.writer.do(ctx, "announce", func(tx *transaction) error {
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
func (ps *processes) Processes(ctx context.Context, namespace string) (all []driver.Process, err error) {
	var name string
	var tools []byte
	var damaged error
	err = ps.readers.while(ctx, []any{&name, &tools}, func() bool {
		p := driver.Process{Name: name}
		damaged = json.Unmarshal(tools, &p.Tools)
		all = append(all, p)
		return damaged == nil
	}, "SELECT name, tools FROM processes WHERE namespace = ? AND expires_at > ?", namespace, now().UnixMicro())
	if err = cmp.Or(err, damaged); err != nil {
		return nil, wrap("list processes", err)
	}
	return all, nil
}
