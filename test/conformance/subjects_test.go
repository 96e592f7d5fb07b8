package conformance_test

import (
	"errors"

	. "github.com/onsi/ginkgo/v2"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/pkg/shard"
)

// subject is one way to make a manager, whose cache and client the specs use.
type subject struct {
	// name is also that of its ring.
	name string
	// ring is nil if it needs none. The suite fills in the resources, the selector and the Leases' namespace.
	ring *v1alpha1.ControllerRingSpec
	// newManager makes the manager, and addControllers gives it the program's controllers.
	newManager     func(program) (manager.Manager, error)
	addControllers func(manager.Manager, program) error
}

// program is what a spec's operator brings to any subject.
type program struct {
	config  *rest.Config
	options manager.Options
	// managerOnly: the program has not repeated its options where a subject asks for that.
	managerOnly bool
	// shard has the ring and the shard's name.
	shard      shard.Options
	reconciler reconcile.Reconciler
	// requests is a further source for the controller of Secrets.
	requests source.Source
}

var subjects = []*subject{
	{
		name:           "controller-runtime",
		newManager:     func(p program) (manager.Manager, error) { return manager.New(p.config, p.options) },
		addControllers: withStockBuilder,
	},
	{
		name: "shard-new",
		ring: &v1alpha1.ControllerRingSpec{},
		newManager: func(p program) (manager.Manager, error) {
			mgr, err := manager.New(p.config, p.options)
			if err != nil {
				return nil, err
			}
			if !p.managerOnly {
				p.shard.Cache = p.options.Cache
			}
			return shard.New(mgr, p.shard)
		},
		addControllers: withShardBuilder,
	},
	{name: "share", ring: &v1alpha1.ControllerRingSpec{}, newManager: oneLine, addControllers: withStockBuilder},
	{name: "whole", ring: &v1alpha1.ControllerRingSpec{Cache: v1alpha1.CacheWhole}, newManager: oneLine, addControllers: withStockBuilder},
}

func oneLine(p program) (manager.Manager, error) {
	return shard.NewManager(p.config, p.options, p.shard)
}

func withStockBuilder(mgr manager.Manager, p program) error {
	return errors.Join(
		builder.ControllerManagedBy(mgr).For(&corev1.Secret{}).Owns(&corev1.ConfigMap{}).WatchesRawSource(p.requests).Complete(p.reconciler),
		builder.ControllerManagedBy(mgr).For(&networkingv1.IngressClass{}).Complete(p.reconciler),
	)
}

func withShardBuilder(mgr manager.Manager, p program) error {
	return errors.Join(
		shard.NewControllerManagedBy(mgr).For(&corev1.Secret{}).Owns(&corev1.ConfigMap{}).WatchesRawSource(p.requests).Complete(p.reconciler),
		shard.NewControllerManagedBy(mgr).For(&networkingv1.IngressClass{}).Complete(p.reconciler),
	)
}

// describeSubjects declares the specs of body once for each subject. --ginkgo.label-filter picks one.
//
//nolint:unparam // As with Describe, the result lets it be called at the top level.
func describeSubjects(topic string, body func(*subject)) bool {
	return Describe(topic, func() {
		for _, s := range subjects {
			Describe("of "+s.name, Label(s.name), func() {
				AfterEach(func() { expectDifferencesChecked(s) })
				body(s)
			})
		}
	})
}
