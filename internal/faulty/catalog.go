package faulty

import (
	"context"
	"time"

	"github.com/mcptasks/mcptasks"
)

// A catalog is the [Store] in front of a [mcptasks.Catalog].
type catalog struct {
	*store
	inner mcptasks.Catalog
}

var _ mcptasks.Catalog = catalog{}

func (c catalog) Find(ctx context.Context, s mcptasks.Search) ([]mcptasks.Record, error) {
	return under(ctx, c.faultOf("List", noRecord), func() ([]mcptasks.Record, error) { return c.inner.Find(ctx, s) })
}

func (c catalog) Counts(ctx context.Context, namespace string) ([]mcptasks.Count, error) {
	return under(ctx, c.faultOf("Counts", noRecord), func() ([]mcptasks.Count, error) { return c.inner.Counts(ctx, namespace) })
}

func (c catalog) Endings(ctx context.Context, namespace string, since time.Time) ([]mcptasks.Count, error) {
	return under(ctx, c.faultOf("Endings", noRecord), func() ([]mcptasks.Count, error) { return c.inner.Endings(ctx, namespace, since) })
}

func (c catalog) JournalPage(ctx context.Context, namespace, id string, skip, maxBytes int) ([][]byte, bool, error) {
	type page struct {
		entries [][]byte
		more    bool
	}
	p, err := under(ctx, c.faultOf("Journal", c.stored(ctx, namespace, id)), func() (page, error) {
		entries, more, err := c.inner.JournalPage(ctx, namespace, id, skip, maxBytes)
		return page{entries, more}, err
	})
	return p.entries, p.more, err
}

func (c catalog) Usage(ctx context.Context, namespace, owner string) (int64, error) {
	return under(ctx, c.faultOf("Usage", noRecord), func() (int64, error) { return c.inner.Usage(ctx, namespace, owner) })
}

func (c catalog) Erase(ctx context.Context, namespace string, ids []string) error {
	_, err := under(ctx, c.faultOf("Erase", noRecord), func() (struct{}, error) { return struct{}{}, c.inner.Erase(ctx, namespace, ids) })
	return err
}
