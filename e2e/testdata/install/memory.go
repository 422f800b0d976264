package main

import (
	"context"

	"github.com/mcptasks/mcptasks"
)

func open(context.Context, string) (mcptasks.Store, error) {
	return mcptasks.NewMemoryStore(1 << 20), nil
}
