package protocol

import apierrors "k8s.io/apimachinery/pkg/api/errors"

// Outcome is how a request to the API server ended, as far as the protocol cares.
type Outcome int

const (
	// OK is success.
	OK Outcome = iota
	// Stale says that the object is not as the sender thought: changed, missing, or there already.
	Stale
	// Failed is any other end. A write may have been applied all the same, or may still be.
	Failed
)

// OutcomeOf classifies the error of a request.
func OutcomeOf(err error) Outcome {
	switch {
	case err == nil:
		return OK
	case apierrors.IsConflict(err), apierrors.IsNotFound(err), apierrors.IsAlreadyExists(err):
		return Stale
	default:
		return Failed
	}
}
