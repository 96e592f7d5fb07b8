package informers

import (
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// Matters says whether a kind's informers are checked also while no partition can be waiting for them.
type Matters func(schema.GroupKind) bool

func (s *Set) each(matters Matters, locked func(*Informer)) {
	for _, i := range s.all() {
		always, partial := matters(i.Key.GroupKind()) && !i.extra, i.Partial()
		i.note(func() {
			if always || i.awaited > 0 || partial && !apierrors.IsNotFound(i.listErr) {
				locked(i)
			}
		})
	}
}

// Problem returns what keeps an informer from reading or, with watches, also from watching. It is nil if nothing does.
func (s *Set) Problem(matters Matters, watches bool) (problem error) {
	s.each(matters, func(i *Informer) {
		err := i.listErr
		if err == nil && watches {
			err = i.watchErr
		}
		if err == nil {
			return
		}
		// The least one, so that the answer does not change from call to call.
		if err = fmt.Errorf("caching %s: %w", i.Key.GroupKind(), err); problem == nil || err.Error() < problem.Error() {
			problem = err
		}
	})
	return problem
}

// Behind returns for how long an informer has not followed the API server.
func (s *Set) Behind(matters Matters) (behind protocol.Delay) {
	s.each(matters, func(i *Informer) {
		age, why := i.lag.age(time.Now())
		if i.complete == 0 && !i.HasSynced() {
			age, why = time.Since(i.began), "its first list or watch has not been answered"
		}
		if i.listErr != nil {
			age, why = max(age, time.Since(i.failingSince)), i.listErr.Error()
		}
		behind = behind.OrLonger(protocol.NewDelay(age, fmt.Sprintf("%s: %s", i.Key.GroupKind(), why)))
	})
	return behind
}

// Sizes returns how many objects of each kind are cached.
func (s *Set) Sizes(matters Matters) map[schema.GroupKind]int {
	sizes := map[schema.GroupKind]int{}
	for _, i := range s.Matching(matters) {
		sizes[i.Key.GroupKind()] += len(i.GetStore().ListKeys())
	}
	return sizes
}

// Latest returns the version of the latest event of a kind.
func (s *Set) Latest(kind schema.GroupKind) (version string) {
	for _, i := range s.ofKind(kind) {
		i.note(func() {
			if protocol.Newer(i.changed, version) {
				version = i.changed
			}
		})
	}
	return version
}
