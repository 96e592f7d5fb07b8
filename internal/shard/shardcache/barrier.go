package shardcache

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// patience is how long a barrier waits for a watch that needs no help.
	patience = 200 * time.Millisecond
	// briefWatch gets a bookmark after about a second: the API server sends one two seconds before a
	// watch ends. Otherwise a quiet watch gets one a minute.
	briefWatch = 3 * time.Second
	// bookmarkWait is how long a barrier waits for that, before it lists.
	bookmarkWait = 5 * time.Second
)

// order makes a feed list everything again or, if relisted is nil, get a bookmark.
type order struct{ relisted chan struct{} }

// catchUp returns once the store has every write up to resource version written. If that does not
// account for all that matter, it waits for every write up to now instead.
func (i *informer) catchUp(ctx context.Context, written string, accounted bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-i.done:
			cancel()
		case <-ctx.Done():
		}
	}()
	present := &listing{}
	passed := func(context.Context) (bool, error) {
		i.mu.Lock()
		defer i.mu.Unlock()
		at := i.view.resumeAt
		return accounted && ordered(at) && (written == "" || reached(at, written)) || present.resourceVersion != "" && reached(at, present.resourceVersion), nil
	}
	if accounted && wait.PollUntilContextTimeout(ctx, 2*time.Millisecond, patience, true, passed) == nil {
		return
	}
	// A consistent read of nothing also brings the API server's own cache up to date, and so its bookmarks.
	_ = retryDelays().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		err := i.source.read(ctx, i.source.nothing(), present)
		i.cache.setProblem(i, err)
		return err == nil, nil
	})
	if ok, _ := passed(ctx); ok {
		return
	}
	i.order(ctx, order{})
	if wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, bookmarkWait, true, passed) == nil {
		return
	}
	relisted := make(chan struct{})
	i.order(ctx, order{relisted})
	select {
	case <-relisted:
	case <-ctx.Done():
	}
}

func (i *informer) order(ctx context.Context, o order) {
	select {
	case i.orders <- o:
	case <-ctx.Done():
	}
}
