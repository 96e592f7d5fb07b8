// Package conflict repeats a write that another writer has overtaken.
package conflict

import (
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
)

// Retry calls write a few times, for as long as it finds its object changed or already created. It returns the
// last call's error, which client-go 0.36 drops if it is a cancellation or a timeout.
func Retry(write func() error) (last error) {
	overtaken := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	_ = retry.OnError(retry.DefaultRetry, overtaken, func() error {
		last = write()
		return last
	})
	return last
}
