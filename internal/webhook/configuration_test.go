package webhook

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/kube/undone"
	"github.com/ringshard/ringshard/internal/ring/placement"
	"github.com/ringshard/ringshard/internal/webhook/certificate"
	"github.com/ringshard/ringshard/test/testenv"
)

// The API server limits the size of an object and of a CEL expression, and takes rules for resources
// that it does not serve.
func TestConfigurationOfTheLargestRing(t *testing.T) {
	g := NewWithT(t)
	cluster, err := testenv.Start()
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { g.Expect(cluster.Stop()).To(Succeed()) })
	certificates, err := certificate.NewKeeper(t.Context(), kubernetes.NewForConfigOrDie(cluster.Config).CoreV1().Secrets(metav1.NamespaceDefault), "host", 0)
	g.Expect(err).NotTo(HaveOccurred())
	c := &reconciler{client: cluster.Client, live: cluster.Client, certificates: certificates, namespace: metav1.NamespaceDefault, writes: undone.New(clock.RealClock{})}

	for name, keyOf := range map[string]func(int) string{
		"one-selector":   func(int) string { return "key" },
		"many-selectors": func(i int) string { return fmt.Sprint("key", i) },
	} {
		resolved := &placement.Ring{Name: name, Label: v1alpha1.PartitionLabel(name), NamespaceSelector: labels.Everything()}
		for i := range 1000 {
			resource := schema.GroupVersionResource{Group: fmt.Sprintf("g%d.example.com", i%100), Resource: fmt.Sprint(strings.Repeat("r", 20), i)}
			resolved.Kinds = append(resolved.Kinds, placement.Kind{
				GroupKind: schema.GroupKind{Group: resource.Group}, Resource: resource, Main: true, Controlled: true,
				ObjectSelector: labels.SelectorFromSet(labels.Set{keyOf(i): "value"}),
			})
		}
		g.Expect(c.configure(t.Context(), &v1alpha1.ControllerRing{ObjectMeta: metav1.ObjectMeta{Name: name, UID: "uid"}}, resolved)).To(Succeed(), name)
	}
}
