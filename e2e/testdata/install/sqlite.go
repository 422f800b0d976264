package main

import (
	"context"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/sqlite"
)

func open(ctx context.Context, path string) (mcptasks.Store, error) {
	return sqlite.Open(ctx, path)
}
