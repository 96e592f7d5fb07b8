package system_test

import (
	"fmt"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/internal/ring/protocol"
	"github.com/ringshard/ringshard/test/checksums"
	"github.com/ringshard/ringshard/test/testenv"
)

// testdata has the CRDs of two releases: one with no spec.cache, and one in which it defaults to Share.
var _ = Describe("A ring's mode", Ordered, ContinueOnFailure, func() {
	const share, whole = v1alpha1.CacheShare, v1alpha1.CacheWhole
	var own *testenv.Cluster

	ringOf := func(name string) *v1alpha1.ControllerRing {
		GinkgoHelper()
		ring := &v1alpha1.ControllerRing{}
		Expect(own.Client.Get(ctx, client.ObjectKey{Name: name}, ring)).To(Succeed())
		return ring
	}
	manifest := func(name string, cache v1alpha1.Cache) string {
		text := fmt.Sprintf("apiVersion: ringshard.dev/v1alpha1\nkind: ControllerRing\nmetadata: {name: %s}\nspec:\n"+
			"  leaseNamespace: default\n  resources: [{group: \"\", resource: limitranges}]\n", name)
		if cache != "" {
			text += "  cache: " + string(cache)
		}
		return text
	}
	kubectl := func(text, verb string) {
		GinkgoHelper()
		Expect(own.Kubectl(ctx, text, append(strings.Fields(verb), "--filename=-")...)).To(Succeed())
	}
	// store leaves a ring as the sharder of an earlier release did.
	store := func(name string, cache v1alpha1.Cache, withTable bool) {
		GinkgoHelper()
		kubectl(manifest(name, cache), "apply")
		ring := ringOf(name)
		ring.Status.Conditions = []metav1.Condition{{
			Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: "Labelled", LastTransitionTime: metav1.Now(),
		}}
		if cache == whole {
			ring.Status.Conditions[0].Reason = protocol.ReasonNoLabelsNeeded
		}
		Expect(own.Client.Status().Update(ctx, ring)).To(Succeed())
		if withTable {
			table := protocol.NewTable(ring)
			table.Whole, table.Settling = cache == whole, false
			Expect(own.Client.Create(ctx, table.Object())).To(Succeed())
		}
	}
	// installCRDs returns once the API server goes by them, which it tells by the default of spec.cache.
	installCRDs := func(dir string, byDefault v1alpha1.Cache) {
		GinkgoHelper()
		must(envtest.InstallCRDs(own.Config, envtest.CRDInstallOptions{Paths: []string{dir}, ErrorIfPathMissing: true}))
		Eventually(func() v1alpha1.Cache { return ringOf("first").Spec.Cache }).Should(Equal(byDefault))
	}
	// worksIn waits until the sharder has dealt with the ring's present spec.
	worksIn := func(name string, cache v1alpha1.Cache) *v1alpha1.RingAssignment {
		GinkgoHelper()
		table := &v1alpha1.RingAssignment{}
		Eventually(func(g Gomega) {
			ring := ringOf(name)
			g.Expect(protocol.Ready(ring)).To(BeTrue())
			g.Expect(ring.Status.Conditions).To(And(HaveLen(3), HaveEach(HaveField("ObservedGeneration", ring.Generation))))
			g.Expect(own.Client.Get(ctx, client.ObjectKey{Name: name}, table)).To(Succeed())
		}).Should(Succeed())
		Expect(table.Spec.Cache).To(Equal(cache))
		Expect(ringOf(name).Status.Cache).To(Equal(cache))
		return table
	}
	keeps := func(name string, cache v1alpha1.Cache) {
		GinkgoHelper()
		Expect(own.Client.Delete(ctx, worksIn(name, cache))).To(Succeed())
		worksIn(name, cache)
	}

	BeforeAll(func() {
		own = must(testenv.Start(func(env *envtest.Environment) { env.CRDDirectoryPaths = []string{"testdata/8a4fabd"} }))
		DeferCleanup(own.Stop)
		store("first", "", true)
		store("first-no-table", "", false)
		installCRDs("testdata/afd83b1", share)
		store("second", "", true)
		store("second-whole", whole, true)
		store("second-whole-no-table", whole, false)
		installCRDs(filepath.Join(testenv.Root(), "config", "crd", "bases"), "")
		kubectl(manifest("second-whole-no-table", ""), "apply")
		kubectl(manifest("new", ""), "apply")
		DeferCleanup(must(own.RunSharder(ctx, own.Kubeconfig)).Kill)
	})

	DescribeTable("outlasts an upgrade, and the loss of its table", keeps,
		Entry(nil, "first", share), Entry(nil, "first-no-table", share), Entry(nil, "second", share),
		Entry(nil, "second-whole", whole), Entry(nil, "second-whole-no-table", whole), Entry(nil, "new", whole),
	)

	DescribeTable("stays when a file that named it is followed by one that does not", func(name, verb string) {
		for _, cache := range []v1alpha1.Cache{share, whole} {
			name := name + "-" + strings.ToLower(string(cache))
			kubectl(manifest(name, cache), strings.Replace(verb, "replace", "create", 1))
			worksIn(name, cache)
			kubectl(manifest(name, ""), verb)
			Expect(ringOf(name).Spec.Cache).To(BeEmpty())
			keeps(name, cache)
		}
	}, Entry(nil, "client", "apply"), Entry(nil, "server", "apply --server-side"), Entry(nil, "replaced", "replace"))

	It("is printed as it is in the cluster, and with the sharder's rights only for Share", func() {
		printed := func(ring string, environment ...string) string {
			return must((&checksums.Fleet{Cluster: own, Kubeconfig: own.Kubeconfig, Ring: ring, Namespace: "default"}).PrintRing(ctx, environment...))
		}
		says := func(cache v1alpha1.Cache) OmegaMatcher { return ContainSubstring("\n  cache: " + string(cache)) }
		givesRights := ContainSubstring(v1alpha1.LabelAggregateToSharder)
		Expect(printed("first")).To(And(says(share), givesRights))
		// A client-go shard of the last release stops unless the spec says Whole.
		Expect(printed("second-whole")).To(And(says(whole), Not(givesRights)))

		By("applying it for a new ring")
		text := printed("printed")
		Expect(text).NotTo(Or(says(""), givesRights))
		kubectl(text, "apply --server-side")
		worksIn("printed", whole)

		By("going on to Share, which the first file does not undo")
		kubectl(printed("printed", "RINGSHARD_PRINT_CACHE= share"), "apply --server-side")
		Expect(own.Client.Get(ctx, client.ObjectKey{Name: "ringshard-printed-sharder"}, &rbacv1.ClusterRole{})).To(Succeed())
		Eventually(func() v1alpha1.Cache { return ringOf("printed").Status.Cache }).Should(Equal(share))
		kubectl(text, "apply --server-side")
		worksIn("printed", share)
	})
})
