package labeller

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/placement"
	"github.com/ringshard/ringshard/test/testenv"
)

const (
	testNamespace = metav1.NamespaceDefault
	unreadable    = "unreadable"
)

func childOf(kind, owner, name, label string) *metav1.PartialObjectMetadata {
	obj := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Namespace: testNamespace, Name: name, UID: types.UID(name),
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: kind, Name: owner, Controller: new(true)}},
	}}
	if label != "" {
		obj.Labels = map[string]string{"partition": label}
	}
	return obj
}

// duringAudit returns a Run whose first audit and watches never get an answer, so that the test alone
// gives it work. Secrets control ConfigMaps, and all are in partition 0. Patches arrive empty, as if
// an admission webhook had undone them.
func duringAudit(t *testing.T, cluster *testenv.Cluster) (r *Run, root, child *placement.Kind) {
	g := NewWithT(t)
	proxy, err := testenv.NewProxy(cluster.Config)
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(proxy.Close)
	auditing := make(chan struct{}, 1)
	proxy.Intercept(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		switch {
		case req.URL.Query().Get("limit") == strconv.Itoa(pageSize):
			auditing <- struct{}{}
			<-req.Context().Done()
		case req.URL.Query().Has("watch"):
			<-req.Context().Done()
		case strings.HasSuffix(req.URL.Path, "/"+unreadable):
			w.WriteHeader(http.StatusInternalServerError)
		case req.Method == http.MethodPatch:
			req.Body, req.ContentLength = io.NopCloser(strings.NewReader("{}")), 2
			fallthrough
		default:
			next.ServeHTTP(w, req)
		}
	})
	labeller, err := New(proxy.Config, nil, Options{Workers: DefaultWorkers})
	g.Expect(err).NotTo(HaveOccurred())
	ring, err := labeller.lookup.Resolve(t.Context(), &v1alpha1.ControllerRing{Spec: v1alpha1.ControllerRingSpec{
		Cache:      v1alpha1.CacheShare,
		Partitions: 1,
		Resources: []v1alpha1.RingResource{{
			GroupResource: v1alpha1.GroupResource{Resource: "secrets"}, ControlledResources: []v1alpha1.GroupResource{{Resource: "configmaps"}},
		}},
	}})
	g.Expect(err).NotTo(HaveOccurred())
	ring.Label = "partition"
	r = labeller.Start(t.Context(), nil, ring, nil, func() {})
	t.Cleanup(r.Stop)
	<-auditing
	return r, &ring.Kinds[0], &ring.Kinds[1]
}

func TestDuringAnAudit(t *testing.T) {
	cluster, err := testenv.Start()
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { NewWithT(t).Expect(cluster.Stop()).To(Succeed()) })

	t.Run("a child with an unknown root holds back its scope", func(t *testing.T) {
		g := NewWithT(t)
		r, _, child := duringAudit(t, cluster)
		stray := childOf("Other", "other", "stray", "0")
		r.fail(t.Context(), item{kind: child, obj: stray}, verdict{placed: true}, errors.New("refused"))
		g.Expect(r.failures.holdsBack("root", testNamespace)).To(BeFalse(), "an object outside the ring has no root")

		r.fix(t.Context(), item{kind: child, obj: childOf("ConfigMap", unreadable, "leaf", "")}, sourceAudit, r.inTurn)
		g.Expect(r.failures.holdsBack("root", testNamespace)).To(BeTrue())
		g.Expect(r.failures.holdsBack("root", metav1.NamespaceAll)).To(BeTrue(), "the root may be cluster-scoped")
		g.Expect(r.failures.holdsBack("root", "elsewhere")).To(BeFalse())
	})

	t.Run("a patch that is undone fails", func(t *testing.T) {
		g := NewWithT(t)
		r, root, _ := duringAudit(t, cluster)
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: testNamespace, Name: "root"}}
		g.Expect(cluster.Client.Create(t.Context(), secret)).To(Succeed())
		r.fix(t.Context(), item{kind: root, obj: secret}, sourceAudit, r.inTurn)
		g.Expect(r.failures.err()).To(MatchError(And(ContainSubstring("Secret default/root"), ContainSubstring("mutating webhook"))))
	})

	t.Run("right labels do not overflow the backlog", func(t *testing.T) {
		g := NewWithT(t)
		r, _, child := duringAudit(t, cluster)
		wrong := childOf("Secret", "root", "wrong", "")
		r.triage(t.Context(), child, watch.Modified, wrong)
		for i := range maxBacklog + 1 {
			r.triage(t.Context(), child, watch.Modified, childOf("ConfigMap", "middle"+strconv.Itoa(i), strconv.Itoa(i), "0"))
			if i%(maxBacklog/4) == 0 {
				g.Eventually(func() int { return len(r.backlog.unsure()) }, "1m").Should(BeNumerically("<", maxBacklog/4))
			}
		}
		g.Expect(r.backlog.takeAudits()).To(BeEmpty())
		g.Expect(r.backlog.takeItems()).To(ContainElement(item{kind: child, obj: wrong}))
	})

	t.Run("a cascading deletion leaves no fingerprints", func(t *testing.T) {
		r, _, child := duringAudit(t, cluster)
		for tracked, label := range []string{"0", "1", ""} {
			obj := childOf("ConfigMap", "gone"+label, "leaf", label)
			obj.DeletionTimestamp = new(metav1.Now())
			r.triage(t.Context(), child, watch.Modified, obj)
			r.fixBatch(t.Context(), r.backlog.takeItems())
			NewWithT(t).Expect(r.owners.fingerprints).To(HaveLen(tracked), "after the label %q", label)
		}
	})
}
