package postgres

import (
	"context"
	"slices"
	"sync"

	"github.com/mcptasks/mcptasks"
)

// Watch implements [mcptasks.Store]. While it cannot listen, for whatever
// reason, it reports the zero Stamp every second and keeps trying.
func (s *Store) Watch(ctx context.Context, namespace string, changed func(mcptasks.Stamp)) error {
	defer s.reserve.open(s.pool)()
	defer s.feeds.subscribe(namespace, changed)()
	<-ctx.Done()
	return ctx.Err()
}

// feeds lets the calls of Watch and Dispatch for one namespace share a connection,
// which is open while any of them runs.
type feeds struct {
	// source reports a namespace's changes until its context ends.
	source func(ctx context.Context, namespace string, changed func(mcptasks.Stamp))

	mu   sync.Mutex // guards open and each feed, and is held while subscribers are called
	open map[string]*feed
}

type feed struct {
	subscribers []*func(mcptasks.Stamp)
	// begun is set once the source has reported its first zero Stamp.
	begun   bool
	stop    context.CancelFunc
	running sync.WaitGroup
}

// subscribe reports to changed, first the zero Stamp, until unsubscribe returns.
func (fs *feeds) subscribe(namespace string, changed func(mcptasks.Stamp)) (unsubscribe func()) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f := fs.open[namespace]
	if f == nil {
		f = fs.start(namespace)
	}
	f.subscribers = append(f.subscribers, &changed)
	if f.begun {
		changed(mcptasks.Stamp{})
	}

	return func() {
		fs.mu.Lock()
		f.subscribers = slices.DeleteFunc(f.subscribers, func(other *func(mcptasks.Stamp)) bool { return other == &changed })
		last := len(f.subscribers) == 0
		if last {
			delete(fs.open, namespace)
		}
		fs.mu.Unlock()
		if last {
			f.stop()
			f.running.Wait()
		}
	}
}

func (fs *feeds) start(namespace string) *feed {
	ctx, stop := context.WithCancel(context.Background())
	f := &feed{stop: stop}
	if fs.open == nil {
		fs.open = map[string]*feed{}
	}
	fs.open[namespace] = f
	f.running.Go(func() {
		fs.source(ctx, namespace, func(stamp mcptasks.Stamp) {
			fs.mu.Lock()
			defer fs.mu.Unlock()
			f.begun = true
			for _, changed := range f.subscribers {
				(*changed)(stamp)
			}
		})
	})
	return f
}
