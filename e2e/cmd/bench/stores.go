package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// stores counts the CPU of the fixture only, not that of PostgreSQL.
func (b *bench) stores(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "mcptasks-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	contenders := []contender{
		b.fixtureWith().with("memory"),
		b.fixtureWith("-store", "sqlite:"+filepath.Join(dir, "tasks.db")).with("SQLite"),
	}
	if b.postgres != "" {
		contenders = append(contenders, b.fixtureWith("-store", b.postgres).with("PostgreSQL"))
	} else {
		fmt.Fprintln(os.Stderr, "PostgreSQL is left out: name a database with -postgres")
	}
	for _, c := range []struct {
		title        string
		operation    operation
		callers, ops int
	}{
		{"Create by store, one caller", creating, 1, 50},
		{"Create by store, 64 callers", creating, 64, 640},
		{"`tasks/get` by store", pollRunning, usualCallers, 1000},
	} {
		entries, err := b.enter(ctx, c.operation, c.callers, contenders...)
		if err != nil {
			return err
		}
		if err := b.compare(ctx, c.title, 10, c.ops, entries); err != nil {
			return err
		}
		b.stopServers()
	}
	return nil
}
