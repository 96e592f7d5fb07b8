package sharder

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/api/v1alpha1"
)

// heartbeatPeriod is long because every shard of the ring receives each write.
const heartbeatPeriod = 30 * time.Second

// addHeartbeat keeps a time in each ring's status, whose age kubectl shows with nobody there to write it. It is a
// patch of its own because a CRD from before the field refuses an apply that has it, and with that the conditions.
func addHeartbeat(mgr manager.Manager, api client.Client) error {
	return builder.ControllerManagedBy(mgr).Named("sharder-heartbeat").
		For(&v1alpha1.ControllerRing{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			ctx, cancel := context.WithTimeout(ctx, requestTimeout)
			defer cancel()
			ring := &v1alpha1.ControllerRing{}
			ring.Name = req.Name
			patch := fmt.Appendf(nil, `{"status":{"lastHeartbeatTime":%q}}`, time.Now().UTC().Format(time.RFC3339))
			err := api.Status().Patch(ctx, ring, client.RawPatch(types.MergePatchType, patch), client.FieldValidation("Ignore"))
			if apierrors.IsNotFound(err) {
				return reconcile.Result{}, nil
			} else if err != nil {
				log.FromContext(ctx).Error(err, "Cannot write the ring's heartbeat") // A back-off would outlast an outage by minutes.
			}
			return reconcile.Result{RequeueAfter: heartbeatPeriod}, nil
		}))
}
