package labeller

import (
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"

	"github.com/ringshard/ringshard/internal/ring/placement"
)

const maxReportedFlaws = 1024

// flawReasons are the flaws that a user has to mend, with their Event reasons.
var flawReasons = map[placement.Flaw]string{
	placement.Cycle:   "OwnerCycle",
	placement.TooDeep: "OwnerChainTooDeep",
}

// flaws remembers which objects' flaws were reported.
type flaws struct {
	events   *rate.Limiter
	mu       sync.Mutex // Makes looking up and adding atomic.
	reported *lru.Cache // types.UID to placement.Flaw
}

func newFlaws() *flaws {
	return &flaws{events: rate.NewLimiter(rate.Every(time.Minute), 20), reported: lru.New(maxReportedFlaws)}
}

func (f *flaws) isNew(obj metav1.Object, flaw placement.Flaw) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	last, _ := f.reported.Get(obj.GetUID())
	f.reported.Add(obj.GetUID(), flaw)
	return last != flaw
}

func (r *Run) reportFlaw(kind *placement.Kind, obj metav1.Object, flaw placement.Flaw) {
	reason, ok := flawReasons[flaw]
	if !ok || !r.flaws.isNew(obj, flaw) {
		return
	}
	flawedChains.WithLabelValues(r.ring.Name, reason).Inc()
	if r.flaws.events.Allow() {
		related := &corev1.ObjectReference{
			APIVersion: kind.Resource.GroupVersion().String(), Kind: kind.Kind,
			Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID(),
		}
		r.events.Eventf(r.object, related, corev1.EventTypeWarning, reason, "Label",
			"%s follows no owner: %s. Correct the ownerReferences", describe(kind, obj), flaw)
	}
}
