package main

import (
	"context"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/postgres"
)

func open(ctx context.Context, url string) (mcptasks.Store, error) {
	return postgres.Open(ctx, must(pgxpool.New(ctx, url)))
}
