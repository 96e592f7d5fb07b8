package conformance_test

import (
	"context"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
)

// The outcomes that a program can tell apart.
const (
	succeeds      = "no error"
	notFound      = "NotFound"
	notStarted    = "ErrCacheNotStarted"
	notCached     = "ErrResourceNotCached"
	notServed     = "no match for the kind"
	notInScheme   = "not in the scheme"
	timesOut      = "timeout"
	noIndex       = "no such index"
	indexConflict = "indexer conflict"
)

// outcome names an error, so that a spec and a difference can both state it as a value.
func outcome(err error) string {
	switch {
	case err == nil:
		return succeeds
	case apierrors.IsNotFound(err):
		return notFound
	case errors.As(err, new(*cache.ErrCacheNotStarted)):
		return notStarted
	case errors.As(err, new(*cache.ErrResourceNotCached)):
		return notCached
	case meta.IsNoMatchError(err):
		return notServed
	case runtime.IsNotRegisteredError(err):
		return notInScheme
	case apierrors.IsTimeout(err), errors.Is(err, context.DeadlineExceeded):
		return timesOut
	// client-go gives these two no type.
	case strings.Contains(err.Error(), "ndex with name"):
		return noIndex
	case strings.Contains(err.Error(), indexConflict):
		return indexConflict
	default:
		return "error: " + err.Error()
	}
}
