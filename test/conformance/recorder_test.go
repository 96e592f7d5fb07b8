package conformance_test

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// recorder is an event handler that writes down the events of one kind's objects.
type recorder struct {
	kind *kind
	// informer and registration are set by listen.
	informer     cache.Informer
	registration toolscache.ResourceEventHandlerRegistration
	// resyncs counts the updates that changed nothing. They are not among the events.
	resyncs atomic.Int64
	// released is closed when a recorder that blocks may go on.
	released chan struct{}

	mu     sync.Mutex
	events []string
}

func (k *kind) newRecorder() *recorder { return &recorder{kind: k} }

// blocking makes the recorder stay in its first event, until release or the end of the trial.
func (r *recorder) blocking() *recorder {
	r.released = make(chan struct{})
	return r
}

func (r *recorder) release() { close(r.released) }

func (r *recorder) listen(f form) *recorder {
	GinkgoHelper()
	var err error
	r.informer = r.kind.informer(f)
	r.registration, err = r.informer.AddEventHandler(r)
	r.kind.Expect(err).NotTo(HaveOccurred())
	return r
}

func (r *recorder) listenWithResync(period time.Duration) *recorder {
	GinkgoHelper()
	_, err := r.kind.informer(typed).AddEventHandlerWithResyncPeriod(r, period)
	r.kind.Expect(err).NotTo(HaveOccurred())
	return r
}

func (r *recorder) OnAdd(obj any, isInInitialList bool) {
	if isInInitialList {
		r.record("initial", obj)
	} else {
		r.record("add", obj)
	}
}

func (r *recorder) OnUpdate(oldObj, newObj any) {
	switch old, obj := oldObj.(client.Object), newObj.(client.Object); {
	case old.GetUID() != obj.GetUID():
		r.record("replace "+describe(old)+" by", obj)
	case old.GetResourceVersion() != obj.GetResourceVersion():
		r.record("update "+describe(old)+" to", obj)
	case r.kind.owns(obj):
		r.resyncs.Add(1)
	}
}

func (r *recorder) OnDelete(obj any) {
	if tombstone, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
		r.record(fmt.Sprintf("tombstone %s of", tombstone.Key), tombstone.Obj)
	} else {
		r.record("delete", obj)
	}
}

func (r *recorder) record(what string, item any) {
	obj := item.(client.Object)
	if !r.kind.owns(obj) {
		return
	}
	r.mu.Lock()
	r.events = append(r.events, what+" "+describe(obj))
	r.mu.Unlock()
	if r.released != nil {
		select {
		case <-r.released:
		case <-r.kind.stopping:
		}
	}
}

func (r *recorder) all() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.events)
}

// await waits until the recorder has exactly these events, in this order.
func (r *recorder) await(events ...string) {
	GinkgoHelper()
	r.kind.Eventually(r.all).Should(Equal(events))
}

func (r *recorder) resynced() bool { return r.resyncs.Load() > 0 }
