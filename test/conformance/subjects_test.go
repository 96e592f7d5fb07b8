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
	// local says that the specs ask for no more than a shard's own objects, so that no type is widened.
	local bool
	pack  bool
}

// program is what a spec's operator brings to any subject.
type program struct {
	config  *rest.Config
	options manager.Options
	// shard has the ring and the shard's name.
	shard      shard.Options
	reconciler reconcile.Reconciler
	// requests is a further source for the controller of Secrets.
	requests source.Source
}

var subjects = []*subject{
	{name: "controller-runtime"},
	{name: "whole", ring: &v1alpha1.ControllerRingSpec{Cache: v1alpha1.CacheWhole}},
	{name: "share", ring: &v1alpha1.ControllerRingSpec{Cache: v1alpha1.CacheShare}, local: true},
	{name: "widened", ring: &v1alpha1.ControllerRingSpec{Cache: v1alpha1.CacheShare}},
	// This has both kinds of informer: the ring's, and stock ones outside it. `make test-packed` packs the other rings too.
	{name: "packed", ring: &v1alpha1.ControllerRingSpec{Cache: v1alpha1.CacheShare}, local: true, pack: true},
}

func (s *subject) newManager(p program) (manager.Manager, error) {
	if p.shard.Pack = p.shard.Pack || s.pack; s.ring == nil {
		if !p.shard.Pack {
			return manager.New(p.config, p.options)
		}
		p.shard.Ring = ""
	}
	return shard.NewManager(p.config, p.options, p.shard)
}

func addControllers(mgr manager.Manager, p program) error {
	return errors.Join(
		builder.ControllerManagedBy(mgr).For(&corev1.Secret{}).Owns(&corev1.ConfigMap{}).WatchesRawSource(p.requests).Complete(p.reconciler),
		builder.ControllerManagedBy(mgr).For(&networkingv1.IngressClass{}).Complete(p.reconciler),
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
