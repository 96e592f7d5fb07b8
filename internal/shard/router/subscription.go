package router

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
)

// attach puts every handler on the caches that the current layout calls for.
func (r *Router) attach(ctx context.Context) (err error) {
	r.mu.RLock()
	subscriptions := slices.Collect(maps.Keys(r.subscriptions))
	r.mu.RUnlock()
	for _, s := range subscriptions {
		err = errors.Join(err, s.follow(ctx))
	}
	return err
}

// Follow is called after each new layout, by the goroutine that makes them.
func (r *Router) Follow(ctx context.Context) error {
	ring, err := r.Layouts.Current(), r.attach(ctx)
	switched := r.inWhole != ring.Whole
	r.inWhole = ring.Whole
	switch {
	case switched && ring.Whole:
		err = errors.Join(err, r.Share.Clear(ctx))
		r.forgetIndexes(r.Share)
	case switched:
		err = errors.Join(err, r.Whole.Clear(ctx))
		r.forgetIndexes(r.Whole)
	}
	return err
}

// subscription is one handler of a routedInformer, and its registration.
type subscription struct {
	polledChecker
	informer  *routedInformer
	handler   toolscache.ResourceEventHandler
	options   toolscache.HandlerOptions
	announced announced

	mu sync.Mutex
	// attached keeps the complete cache once it has it, since an extra event does no harm. It is nil once the handler is removed.
	attached map[cache.Cache]attachment
}

type attachment struct {
	informer     cache.Informer
	registration toolscache.ResourceEventHandlerRegistration
}

func (s *subscription) follow(ctx context.Context) error {
	r := s.informer.router
	s.mu.Lock()
	defer s.mu.Unlock()
	ring := r.Layouts.Current()
	if ring == nil || s.attached == nil {
		return nil
	}
	for target, a := range s.attached {
		if target != r.Complete && target != r.own(ring) {
			delete(s.attached, target)
			_ = a.informer.RemoveEventHandler(a.registration) // The informer is about to go.
		}
	}
	for _, target := range s.informer.targets(ring) {
		if _, ok := s.attached[target]; ok {
			continue
		}
		informer, err := target.GetInformer(ctx, s.informer.example, cache.BlockUntilSynced(false))
		if err != nil {
			return err
		}
		handler := s.handler
		switch {
		case target == r.Share && s.informer.watch.Everything:
			handler = ownChanges{handler, s.informer, &s.announced}
		case target == r.Share:
			handler = selectedOnly{handler, r, s.informer.key.GroupKind()}
		case target == r.Complete && s.informer.watch.Everything:
			handler = s.announced.noting(handler)
		case target == r.Whole && !s.informer.everything(ring):
			handler = r.heldOnly(s.informer, handler)
		}
		registration, err := informer.AddEventHandlerWithOptions(handler, s.options)
		if err != nil {
			return err
		}
		s.attached[target] = attachment{informer: informer, registration: registration}
	}
	return nil
}

func (s *subscription) HasSynced() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range s.attached {
		if !a.registration.HasSynced() {
			return false
		}
	}
	return len(s.attached) > 0
}

func (s *subscription) HasSyncedChecker() toolscache.DoneChecker { return s.polledChecker }

// polledChecker is a toolscache.DoneChecker that starts polling when it is first asked.
type polledChecker struct {
	name string
	done func() <-chan struct{}
}

func newPolledChecker(ctx context.Context, name string, synced func() bool) polledChecker {
	return polledChecker{name: name, done: sync.OnceValue(func() <-chan struct{} {
		done := make(chan struct{})
		go func() {
			if toolscache.WaitForCacheSync(ctx.Done(), synced) {
				close(done)
			}
		}()
		return done
	})}
}

func (c polledChecker) Name() string          { return c.name }
func (c polledChecker) Done() <-chan struct{} { return c.done() }
