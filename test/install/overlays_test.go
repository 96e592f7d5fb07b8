package install

import (
	"context"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/test/testenv"
)

func apply(ctx context.Context, objects []*unstructured.Unstructured) {
	GinkgoHelper()
	strict := client.WithFieldValidation(cluster.Client, metav1.FieldValidationStrict)
	for _, obj := range objects {
		Expect(strict.Apply(ctx, client.ApplyConfigurationFromUnstructured(obj.DeepCopy()), client.FieldOwner("testenv"), client.ForceOwnership)).
			To(Succeed(), "%s %s", obj.GetKind(), obj.GetName())
	}
}

// may asks whether a Deployment's pods are allowed a verb on "resource.group" in a namespace.
func may(ctx context.Context, d *appsv1.Deployment, verb, resource, namespace string) func() (bool, error) {
	return func() (bool, error) {
		resource, group, _ := strings.Cut(resource, ".")
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:" + d.Namespace + ":" + d.Spec.Template.Spec.ServiceAccountName,
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Group: group, Resource: resource, Namespace: namespace},
		}}
		err := cluster.Client.Create(ctx, review)
		return review.Status.Allowed, err
	}
}

// expectFlowSchema checks that the one FlowSchema among the objects is for the Deployment's pods.
func expectFlowSchema(objects []*unstructured.Unstructured, d *appsv1.Deployment) {
	GinkgoHelper()
	account := &flowcontrolv1.ServiceAccountSubject{Namespace: d.Namespace, Name: d.Spec.Template.Spec.ServiceAccountName}
	Expect(ofKind[flowcontrolv1.FlowSchema](objects, "FlowSchema")).To(ConsistOf(
		HaveField("Spec.Rules", ConsistOf(HaveField("Subjects", ConsistOf(HaveField("ServiceAccount", account)))))))
}

var _ = Describe("The overlay", func() {
	dirs, _ := filepath.Glob(testenv.Overlay("*"))
	for _, dir := range dirs {
		name := filepath.Base(dir)
		Context(name, Ordered, func() {
			var (
				objects    []*unstructured.Unstructured
				deployment *appsv1.Deployment
				container  corev1.Container
			)
			BeforeAll(func() {
				objects = render("config/overlays/" + name)
				deployment = ofKind[appsv1.Deployment](objects, "Deployment")[0]
				container = deployment.Spec.Template.Spec.Containers[0]
			})

			It("applies, and its pod passes the restricted profile", func(ctx SpecContext) {
				apply(ctx, objects)
				pod := &corev1.Pod{
					ObjectMeta: metav1.ObjectMeta{Namespace: deployment.Namespace, Name: "probe"},
					Spec:       *deployment.Spec.Template.Spec.DeepCopy(),
				}
				Expect(cluster.Client.Create(ctx, pod.DeepCopy(), client.DryRunAll)).To(Succeed())
				pod.Spec.SecurityContext = nil
				Expect(cluster.Client.Create(ctx, pod, client.DryRunAll)).To(MatchError(ContainSubstring(`PodSecurity "restricted`)))
			})

			It("has replicas, a disruption budget, probes and requests", func() {
				Expect(*deployment.Spec.Replicas).To(BeNumerically(">=", 2))
				Expect(ofKind[policyv1.PodDisruptionBudget](objects, "PodDisruptionBudget")).
					To(ConsistOf(HaveField("Spec.Selector", deployment.Spec.Selector)))
				Expect([]*corev1.Probe{container.LivenessProbe, container.ReadinessProbe}).NotTo(ContainElement(BeNil()))
				Expect(container.Resources.Requests).To(And(HaveKey(corev1.ResourceCPU), HaveKey(corev1.ResourceMemory)))
				Expect(container.Args).To(ContainElement("--metrics-secure"))
			})

			It("keeps its Leases out of the queue of its other requests", func() { expectFlowSchema(objects, deployment) })

			It("points its Services at ports of its pods", func() {
				for _, service := range ofKind[corev1.Service](objects, "Service") {
					Expect(labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(deployment.Spec.Template.Labels))).To(BeTrue())
					Expect(container.Ports).To(ContainElement(HaveField("Name", service.Spec.Ports[0].TargetPort.StrVal)))
				}
			})

			It("grants no wildcard", func() {
				roles := slices.Concat(ofKind[rbacv1.ClusterRole](objects, "ClusterRole"), ofKind[rbacv1.ClusterRole](objects, "Role"))
				Expect(roles).NotTo(BeEmpty())
				for _, role := range roles {
					for _, rule := range role.Rules {
						Expect(slices.Concat(rule.Verbs, rule.APIGroups, rule.Resources, rule.NonResourceURLs)).
							NotTo(ContainElement(ContainSubstring("*")), role.Name)
					}
				}
			})

			It("passes only flags that the binary has", func(ctx SpecContext) {
				// Flags are parsed in order, so --help succeeds only if all before it are known.
				output, err := exec.CommandContext(ctx, testenv.Binary(name), append(slices.Clone(container.Args), "--help")...).CombinedOutput()
				Expect(err).NotTo(HaveOccurred(), "%s", output)
			})
		})
	}
})

var _ = Describe("config/default", func() {
	It("is the sharder", func() {
		Expect(render("config/default")).To(Equal(render("config/overlays/sharder")))
	})
})

var _ = Describe("The components", func() {
	It("give a supervised program a FlowSchema", func(ctx SpecContext) {
		objects := render("config/examples/reloader")
		apply(ctx, objects)
		expectFlowSchema(objects, ofKind[appsv1.Deployment](objects, "Deployment")[0])
	})

	It("make an existing operator a shard that scales", func(ctx SpecContext) {
		objects := render("test/install/testdata/operator")
		apply(ctx, objects)
		d := ofKind[appsv1.Deployment](objects, "Deployment")[0]

		for _, verb := range []string{"get", "create", "update"} {
			Eventually(may(ctx, d, verb, "leases.coordination.k8s.io", "shop-system")).Should(BeTrue())
			Expect(may(ctx, d, verb, "leases.coordination.k8s.io", "default")()).To(BeFalse())
		}
		for _, resource := range []string{"controllerrings.ringshard.dev", "ringassignments.ringshard.dev"} {
			Eventually(may(ctx, d, "watch", resource, "")).Should(BeTrue())
			Expect(may(ctx, d, "update", resource, "")()).To(BeFalse())
		}

		pod := d.Spec.Template.Spec
		Expect(pod.Containers).To(ConsistOf(And(
			HaveField("Args", ConsistOf("--leader-elect")),
			HaveField("Env", ConsistOf(podNameIn("POD_NAME"), podNameIn("RINGSHARD_SHARD_NAME"), podNameIn("RINGSHARD_POD_NAME"))),
		)))
		Expect(*pod.TerminationGracePeriodSeconds).To(BeNumerically(">", 20))
		Expect(d.Spec.Strategy.RollingUpdate.MaxUnavailable.IntValue()).To(BeZero())

		Expect(d.Spec.Replicas).To(BeNil())
		Expect(ofKind[autoscalingv2.HorizontalPodAutoscaler](objects, "HorizontalPodAutoscaler")).
			To(ConsistOf(And(HaveField("Namespace", d.Namespace), HaveField("Spec.ScaleTargetRef.Name", d.Name))))
	})

	It("scale by a rule that config/monitoring records", func(ctx SpecContext) {
		objects := render("test/install/testdata/by-backlog")
		apply(ctx, objects)
		metrics := ofKind[autoscalingv2.HorizontalPodAutoscaler](objects, "HorizontalPodAutoscaler")[0].Spec.Metrics
		Expect(metrics).To(HaveLen(1))
		Expect(string(read("config/monitoring/alerts.yaml"))).To(ContainSubstring("- record: " + metrics[0].External.Metric.Name + "\n"))
	})
})
