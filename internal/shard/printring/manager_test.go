package printring

import (
	"bytes"
	"errors"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/shard/plan"
)

// addFor adds a controller as shard.For would.
func addFor(t *testing.T, m *Manager, example client.Object) {
	t.Helper()
	c, err := controller.NewUnmanaged("explicit", controller.Options{Reconciler: reconcile.Func(nil), SkipNameValidation: new(true)})
	if err := errors.Join(err, m.Add(plan.Hint{Runnable: c, Place: plan.Sharded, Example: example})); err != nil {
		t.Fatal(err)
	}
}

func TestPrintsWithNoAPIServer(t *testing.T) {
	t.Setenv(cacheVariable, " share\r\n")
	gone := httptest.NewServer(nil)
	gone.Close()
	var out bytes.Buffer
	options := manager.Options{Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{"no": {}, "1": {}}}}
	m, err := NewManager(&rest.Config{Host: gone.URL}, options, "true", "system", nil, &out)
	if err != nil {
		t.Fatal(err)
	}
	if err := m.Start(t.Context()); err == nil || !strings.Contains(err.Error(), "no ring to print") {
		t.Errorf("with no controller: %v", err)
	}

	r := reconcile.Func(nil)
	addFor(t, m, &corev1.Node{})
	if err := errors.Join(
		builder.ControllerManagedBy(m).For(&appsv1.Deployment{}).Owns(&corev1.Service{}, builder.OnlyMetadata).Owns(&rbacv1.Role{}).
			Owns(&corev1.Pod{}, builder.MatchEveryOwner).Watches(&corev1.Secret{}, &handler.EnqueueRequestForObject{}).Complete(r),
		builder.ControllerManagedBy(m).For(&corev1.ConfigMap{}).WithOptions(controller.Options{NeedLeaderElection: new(false)}).Complete(r),
		m.Start(t.Context()),
	); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(out.String(), "# Left out: roles.rbac.authorization.k8s.io.") || !strings.Contains(out.String(), "# Check the name deployments.apps") {
		t.Errorf("a comment is missing from:\n%s", &out)
	}
	var (
		ring    v1alpha1.ControllerRing
		sharder rbacv1.ClusterRole
	)
	documents := utilyaml.NewYAMLToJSONDecoder(&out)
	if err := errors.Join(documents.Decode(&ring), documents.Decode(&sharder)); err != nil {
		t.Fatal(err)
	}
	want := v1alpha1.ControllerRingSpec{
		LeaseNamespace: "system", Cache: v1alpha1.CacheShare,
		NamespaceSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: []string{"1", "no"}},
		}},
		Resources: []v1alpha1.RingResource{
			{GroupResource: v1alpha1.GroupResource{Resource: "nodes"}},
			{GroupResource: v1alpha1.GroupResource{Group: "apps", Resource: "deployments"}, ControlledResources: []v1alpha1.GroupResource{{Resource: "services"}}},
		},
	}
	if ring.Name != "true" || !reflect.DeepEqual(ring.Spec, want) {
		t.Errorf("got ring %q with %+v", ring.Name, ring.Spec)
	}
	if len(sharder.Rules) != 3 || sharder.Labels[v1alpha1.LabelAggregateToSharder] != "true" {
		t.Errorf("got the sharder's role as %+v", sharder)
	}
}

func TestPrintsNoModeUnasked(t *testing.T) {
	gone := httptest.NewServer(nil)
	gone.Close()
	var out bytes.Buffer
	m, err := NewManager(&rest.Config{Host: gone.URL}, manager.Options{}, "ring", "system", nil, &out)
	if err != nil {
		t.Fatal(err)
	}
	addFor(t, m, &corev1.Node{})
	if err := m.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	if text := out.String(); strings.Contains(text, "\n  cache:") || strings.Contains(text, v1alpha1.LabelAggregateToSharder) || !strings.Contains(text, "could not be asked") {
		t.Errorf("got a mode, rights for the sharder, or no warning in:\n%s", text)
	}

	t.Setenv(cacheVariable, "shared")
	if _, err := NewManager(&rest.Config{Host: gone.URL}, manager.Options{}, "ring", "system", nil, &out); err == nil || !strings.Contains(err.Error(), "must be Whole or Share") {
		t.Errorf("with a mistyped mode: %v", err)
	}
}

// DefaultNamespaces does not confine a cluster-scoped kind, but a ring's namespaceSelector tests Namespaces too.
func TestSelectsEveryNamespaceThatIsWatched(t *testing.T) {
	gone := httptest.NewServer(nil)
	gone.Close()
	for name, watch := range map[string]func(*builder.Builder) *builder.Builder{
		"main":       func(b *builder.Builder) *builder.Builder { return b.For(&corev1.Namespace{}) },
		"controlled": func(b *builder.Builder) *builder.Builder { return b.For(&corev1.Node{}).Owns(&corev1.Namespace{}) },
	} {
		var out bytes.Buffer
		options := manager.Options{Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{"one": {}}}}
		m, err := NewManager(&rest.Config{Host: gone.URL}, options, "ring", "system", nil, &out)
		if err != nil {
			t.Fatal(err)
		}
		var ring v1alpha1.ControllerRing
		if err := errors.Join(
			watch(builder.ControllerManagedBy(m)).WithOptions(controller.Options{SkipNameValidation: new(true)}).Complete(reconcile.Func(nil)), m.Start(t.Context()), utilyaml.NewYAMLToJSONDecoder(&out).Decode(&ring),
		); err != nil {
			t.Fatal(err)
		}
		if ring.Spec.NamespaceSelector != nil {
			t.Errorf("as a %s resource, Namespaces are confined to %v", name, ring.Spec.NamespaceSelector)
		}
	}
}
