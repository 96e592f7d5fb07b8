package cli

import (
	"context"
	"fmt"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// warnOfWhole logs whenever the ring comes to ask for Whole, until ctx ends. That is no reason to exit: the
// sharder leaves a Share ring as it is while no shard can serve Whole.
func warnOfWhole(ctx context.Context, config *rest.Config, name string, log logr.Logger) error {
	scheme, mapper := ownKinds()
	rings, err := cache.New(config, cache.Options{
		Scheme: scheme, Mapper: mapper, DefaultFieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name),
		DefaultWatchErrorHandler: func(context.Context, *toolscache.Reflector, error) {}, // The membership's watch logs the same.
	})
	if err != nil {
		return err
	}
	informer, err := rings.GetInformer(ctx, &v1alpha1.ControllerRing{})
	if err != nil {
		return err
	}
	go func() { _ = rings.Start(ctx) }() // It fails only if started twice.
	_, err = informer.AddEventHandler(toolscache.FilteringResourceEventHandler{
		FilterFunc: func(obj any) bool {
			ring, ok := obj.(*v1alpha1.ControllerRing)
			return ok && protocol.CacheOf(ring, nil) == v1alpha1.CacheWhole
		},
		Handler: toolscache.ResourceEventHandlerFuncs{AddFunc: func(any) {
			log.Error(nil, fmt.Sprintf("Ring %s asks for cache Whole, in which no object has a label to select by, so the program will not run. "+
				"Set its spec.cache to Share, and give the sharder the rights that its Ready condition then names", name))
		}},
	})
	return err
}
