package labels_test

import (
	"context"
	"errors"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/api/v1alpha1"
)

var everywhere = habit{metadata: true, template: true, selector: true}

// snapshot returns a function that asserts that no workload has changed since.
func snapshot(all ...*world) (unchanged func()) {
	GinkgoHelper()
	awaitRest()
	before := map[*world][]string{}
	for _, w := range all {
		before[w] = w.workloads()
		Expect(before[w]).To(ContainElement(HavePrefix("pods/")), w.String())
	}
	return func() {
		GinkgoHelper()
		awaitRest()
		for _, w := range all {
			Expect(w.workloads()).To(Equal(before[w]), "%s with %+v", w, w.spec)
		}
	}
}

func (w *world) awaitCount(r resource, count int) {
	GinkgoHelper()
	Eventually(w.list).WithArguments(r).Should(HaveLen(count), "%s of %s", r.Resource, w)
}

var _ = Describe("An operator that copies its object's labels", func() {
	BeforeEach(needControllers)

	It("gets one pod, with a gap in the ring's chain or without, and keeps it as an orphan", func() {
		all := append(everyProgram(controlling(secrets, deployments, pods)), everyProgram(controlling(secrets, deployments, replicaSets, pods))[1:]...)
		applyRings(all...)
		for _, w := range all {
			w.start(w.program, everywhere.operator(deployments))
			w.createSecrets(1)
		}
		for _, w := range all {
			w.awaitCount(pods, 1)
		}
		unchanged := snapshot(all...)
		for _, w := range all {
			Expect(w.list(pods)).To(HaveLen(1), w.String())
			Expect(api.Delete(ctx, &corev1.Secret{ObjectMeta: w.meta("app-0")}, client.PropagationPolicy(metav1.DeletePropagationOrphan))).To(Succeed())
		}
		for _, w := range all {
			w.awaitCount(secrets, 0)
		}
		unchanged()
	})

	It("changes none of its Deployments when a ring is made under them, and it is restarted as shards", func() {
		const count = 20
		var all []*world
		habits, leaders := map[*world]habit{}, map[*world]*running{}
		// One copies to the template alone, where a change is not refused but rolls the pods.
		for i, w := range append(everyProgram(controlling(secrets, deployments)), newWorld(unaware, controlling(secrets, deployments)), newWorld(unaware, controlling(secrets))) {
			all, habits[w] = append(all, w), habit{metadata: true, template: true, selector: i != 3}
			leaders[w] = w.start(unsharded, habits[w].operator(deployments, services))
			w.createSecrets(count)
		}
		for _, w := range all {
			w.awaitCount(pods, count)
		}
		unchanged := snapshot(all...)
		applyRings(all...)
		unchanged()
		replicas := map[*world]*running{}
		for _, w := range all {
			leaders[w].stop()
			replicas[w] = w.start(w.program, habits[w].operator(deployments, services))
		}
		for _, w := range all {
			Eventually(replicas[w].reconciled).Should(Equal(count), w.String())
			service := &corev1.Service{}
			Expect(api.Get(ctx, client.ObjectKey{Namespace: w.name, Name: "app-0"}, service)).To(Succeed())
			Expect(service.Spec.Selector).To(Equal(map[string]string{"app": "app-0"}), w.String())
		}
		unchanged()
	})

	It("goes on with a label that is in its templates and selectors already", func() {
		// With no sharder, the copies are stored as they were by releases that did not keep them out.
		all := []*world{newWorld(oneLine), newWorld(oneLine), newWorld(underRun)}
		withoutSharder(func() {
			for _, w := range all {
				secret := &corev1.Secret{ObjectMeta: w.meta("app-0")}
				secret.Labels = map[string]string{"app": secret.Name, w.label(): w.partitionOf(secret.Name)}
				Expect(everywhere.operator(deployments, statefulSets).reconcile(ctx, api, create(secret))).To(Succeed())
			}
		})
		for _, w := range all {
			w.awaitCount(pods, 2)
			Expect(w.list(pods)).To(HaveEach(HaveField("Labels", HaveKey(w.label()))))
		}
		unchanged := snapshot(all...)
		setRings := func(change func(*v1alpha1.ControllerRingSpec)) {
			GinkgoHelper()
			for _, w := range all {
				change(&w.spec)
			}
			applyRings(all...)
		}
		setRings(func(s *v1alpha1.ControllerRingSpec) {
			s.Resources = []v1alpha1.RingResource{controlling(secrets, deployments, replicaSets, statefulSets, controllerRevisions, pods)}
		})

		By("finding its pods by the Deployment's selector")
		op := everywhere.operator(deployments, statefulSets)
		write := op.reconcile
		op.reconcile = func(ctx context.Context, c client.Client, secret *corev1.Secret) error {
			deployment, found := &appsv1.Deployment{}, &corev1.PodList{}
			if err := errors.Join(write(ctx, c, secret), c.Get(ctx, client.ObjectKeyFromObject(secret), deployment)); err != nil {
				return err
			}
			if err := c.List(ctx, found, client.MatchingLabels(deployment.Spec.Selector.MatchLabels)); err != nil || len(found.Items) != 1 {
				return errors.Join(err, fmt.Errorf("found %d pods", len(found.Items)))
			}
			return nil
		}
		for _, w := range all {
			replicas := w.start(w.program, op)
			Eventually(replicas.reconciled).Should(Equal(1), w.String())
			replicas.stop()
			w.start(unaware, everywhere.operator(deployments, statefulSets))
		}

		By("taking resources out of the ring, and making it Whole")
		setRings(func(s *v1alpha1.ControllerRingSpec) { s.Resources[0] = controlling(secrets, deployments, pods) })
		unchanged()
		all[0].spec.Cache = v1alpha1.CacheWhole
		applyRings(all[0])
		Eventually(all[0].list).WithArguments(secrets).Should(HaveEach(HaveField("Labels", Not(HaveKey(all[0].label())))))

		By("making the ring again, with other partitions")
		again := all[1]
		Expect(again.deleteRing()).To(Succeed())
		for was := again.partitionOf("app-0"); again.partitionOf("app-0") == was; {
			again.spec.Partitions++
		}
		again.spec.Resources[0] = controlling(secrets, deployments, replicaSets, pods)
		again.writeRing()
		Eventually(again.ready).Should(And(HaveField("Reason", "LabellingFailed"), HaveField("Message", ContainSubstring("controller's template"))))

		By("deleting the ring, and unlabelling with the sharder gone")
		Expect(again.deleteRing()).To(Succeed())
		unchanged()
		Expect(all[2].deleteRing()).To(Succeed())
		withoutSharder(func() {
			Expect(all[2].unlabel()).To(ContainSubstring("because it was copied into pod templates"))
			Expect(all[2].list(secrets)).To(HaveEach(HaveField("Labels", HaveKey(all[2].label()))))
			Expect(all[2].unlabel("--force", "--dry-run")).NotTo(ContainSubstring("Left it"))
			unchanged()
		})
	})
})
