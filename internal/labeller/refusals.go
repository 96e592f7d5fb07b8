package labeller

import (
	"errors"
	"fmt"
	"maps"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/ringshard/ringshard/internal/kube/undone"
)

// refusal is why some objects of a controlled resource have no label.
type refusal struct {
	// err is the one that sorts first, so that the same refusals give the same message.
	err  error
	last time.Time
}

// refused reports whether asking again would not help. Only a holder of all the rights in a Role may
// patch it, for example.
func refused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsMethodNotSupported(err) ||
		errors.Is(err, errOverridden) || errors.Is(err, undone.ErrUndone)
}

func (r *Run) noteRefusal(it item, err error) {
	resource, err := it.kind.Resource.GroupResource().String(), fmt.Errorf("%s: %w", describe(it.kind, it.obj), err)
	r.mu.Lock()
	before, known := r.refusals[resource]
	if known && before.err.Error() < err.Error() {
		err = before.err
	}
	r.refusals[resource] = refusal{err: err, last: time.Now()}
	r.mu.Unlock()
	if !known {
		r.notify()
	}
}

// forgetRefusals follows an audit of the cluster, and drops those that it did not meet again.
func (r *Run) forgetRefusals(auditBegan time.Time) {
	r.mu.Lock()
	before := len(r.refusals)
	maps.DeleteFunc(r.refusals, func(_ string, last refusal) bool { return last.last.Before(auditBegan) })
	changed := len(r.refusals) != before
	r.mu.Unlock()
	if changed {
		r.notify()
	}
}
