package labeller

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/internal/ring/placement"
)

// blindAuditInterval is how often a ring is audited that has too many owners to track, or children that
// cannot be labelled.
const blindAuditInterval = 10 * time.Minute

var retryBackoff = wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: math.MaxInt, Cap: time.Minute}

// work is the one goroutine that decides in which order a ring's objects are patched.
func (r *Run) work(ctx context.Context) {
	blindAudits := time.NewTicker(blindAuditInterval)
	defer blindAudits.Stop()
	backoff := retryBackoff
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.backlog.wake:
		case <-blindAudits.C:
			if r.owners.blind() || len(r.Status().Refused) > 0 {
				r.backlog.audit(metav1.NamespaceAll)
			}
		case <-retry:
			for scope := range r.failures.scopes {
				r.backlog.audit(scope)
			}
			r.failures, retry = &failures{}, nil
		}

		if audits := r.backlog.takeAudits(); len(audits) > 0 {
			for _, scope := range audits {
				r.audit(ctx, scope)
			}
			if ctx.Err() != nil {
				return
			}
			err := r.failures.err()
			if err == nil {
				backoff = retryBackoff
			}
			r.setAuditResult(err == nil && !r.backlog.anyDeferred(), err)
		}
		r.fixBatch(ctx, r.backlog.takeItems())

		if err := r.failures.err(); err != nil && retry == nil && ctx.Err() == nil {
			delay := backoff.Step()
			log.FromContext(ctx).Error(err, "Labelling failed", "retryAfter", delay)
			retry = time.After(delay)
		}
	}
}

// fixBatch labels objects that the watches found, descendants before their owners.
func (r *Run) fixBatch(ctx context.Context, items []item) {
	var mu sync.Mutex
	byRank := map[int][]item{}
	r.parallel(ctx, len(items), func(i int) {
		if rank, ok := r.rank(ctx, items[i]); ok {
			mu.Lock()
			defer mu.Unlock()
			byRank[rank] = append(byRank[rank], items[i])
		}
	})
	for _, rank := range slices.Backward(slices.Sorted(maps.Keys(byRank))) {
		r.parallel(ctx, len(byRank[rank]), func(i int) { r.fix(ctx, byRank[rank][i], sourceWatch, r.inTurn) })
	}
}

// rank orders objects: a higher one is labelled earlier. A failure is recorded.
func (r *Run) rank(ctx context.Context, it item) (rank int, ok bool) {
	if !it.kind.Main {
		return placement.MaxDepth + 1, true
	}
	depth, err := r.ring.Depth(ctx, it.kind, it.obj, reader{owners: r.owners})
	if err != nil {
		r.fail(ctx, it, verdict{}, err)
	}
	return depth, err == nil
}

func (r *Run) parallel(ctx context.Context, n int, do func(i int)) {
	workqueue.ParallelizeUntil(ctx, r.Workers, n, do)
}
