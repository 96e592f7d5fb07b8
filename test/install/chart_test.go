package install

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/test/testenv"
)

// helm runs what `make helm` installs. Its error has what Helm said.
func helm(ctx context.Context, c *testenv.Cluster, args ...string) ([]byte, error) {
	output, err := exec.CommandContext(ctx, testenv.Binary("helm"), append(args, "--kubeconfig", c.Kubeconfig)...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, errors.New(string(exit.Stderr))
	}
	return output, err
}

// template returns the objects without Helm's standard labels, which each must have.
func template(ctx context.Context, args ...string) (objects []*unstructured.Unstructured) {
	GinkgoHelper()
	output, err := helm(ctx, cluster, append([]string{"template", inRepo("config/chart")}, args...)...)
	Expect(err).NotTo(HaveOccurred())
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(output)); ; {
		obj := &unstructured.Unstructured{}
		if err := decoder.Decode(obj); errors.Is(err, io.EOF) {
			return objects
		} else {
			Expect(err).NotTo(HaveOccurred())
		}
		labels := obj.GetLabels()
		for key, value := range map[string]string{
			"helm.sh/chart": "ringshard-0.0.0-dev", "app.kubernetes.io/version": "dev", "app.kubernetes.io/instance": "release-name", "app.kubernetes.io/managed-by": "Helm",
		} {
			Expect(labels).To(HaveKeyWithValue(key, value), obj.GetName())
			delete(labels, key)
		}
		if obj.SetLabels(labels); len(labels) == 0 {
			obj.SetLabels(nil)
		}
		objects = append(objects, obj)
	}
}

var _ = Describe("The chart", func() {
	It("has the objects of the kustomization, but for the Namespace and for keeping the CRDs", func(ctx SpecContext) {
		byName := func(objects []*unstructured.Unstructured) map[string]map[string]any {
			named := map[string]map[string]any{}
			for _, obj := range objects {
				named[obj.GetKind()+"/"+obj.GetName()] = obj.Object
			}
			return named
		}
		want := byName(slices.Concat(render("config/default"), render("config/monitoring")))
		delete(want, "Namespace/ringshard-system")
		Expect(unstructured.SetNestedStringSlice(want["ServiceMonitor/ringshard"], []string{"ringshard-system"}, "spec", "namespaceSelector", "matchNames")).To(Succeed())
		got := byName(template(ctx, "--namespace=ringshard-system", "--set=monitoring.serviceMonitor=true,monitoring.alerts=true,monitoring.dashboard=true"))
		for name, obj := range want {
			if strings.HasPrefix(name, "CustomResourceDefinition/") {
				Expect(unstructured.SetNestedField(obj, "keep", "metadata", "annotations", "helm.sh/resource-policy")).To(Succeed())
			}
			Expect(got[name]).To(BeComparableTo(obj), "%s: run `make manifests`, and see config/chart/values.yaml", name)
		}
		Expect(got).To(HaveLen(len(want)))
	})

	It("applies every value, in any namespace", func(ctx SpecContext) {
		objects := template(ctx, "--namespace=123", "--values="+inRepo("test/install/testdata/values.yaml"))
		for _, obj := range objects {
			Expect(obj.MarshalJSON()).NotTo(MatchRegexp("ringshard-system|ringshard-controller-manager"))
			Expect(obj.GetLabels()).To(HaveKeyWithValue("owner", "me"))
		}
		Expect(ofKind[corev1.ServiceAccount](objects, "ServiceAccount")).To(ConsistOf(And(HaveField("Name", "mine"), HaveField("Annotations", HaveKeyWithValue("role", "cloud")))))
		Expect(ofKind[corev1.ConfigMap](objects, "ConfigMap")).
			To(ConsistOf(HaveField("Labels", And(HaveKeyWithValue("grafana_dashboard", "1"), HaveKeyWithValue("release", "prometheus")))))
		Expect(objects).NotTo(ContainElement(HaveField("GetKind()", BeElementOf("ServiceMonitor", "Secret", "PrometheusRule"))))

		want := ofKind[appsv1.Deployment](render("config/default"), "Deployment")[0]
		Expect(yaml.UnmarshalStrict(read("test/install/testdata/values_deployment.yaml"), want)).To(Succeed())
		delete(want.Spec.Template.Spec.Containers[0].Resources.Limits, corev1.ResourceMemory)
		Expect(ofKind[appsv1.Deployment](objects, "Deployment")).To(ConsistOf(BeComparableTo(want)))
	})

	It("leaves out the CRDs, the service account and the right that Share needs, if told to", func(ctx SpecContext) {
		for _, obj := range template(ctx, "--set=crds.install=false,serviceAccount.create=false,share=false") {
			Expect(obj.GetKind()).NotTo(BeElementOf("CustomResourceDefinition", "ServiceAccount"))
			Expect(obj.GetName()).NotTo(Equal("ringshard-sharder-share"))
		}
	})

	DescribeTable("refuses", func(ctx SpecContext, flag, complaint string) {
		Expect(helm(ctx, cluster, "template", inRepo("config/chart"), flag)).Error().To(MatchError(ContainSubstring(complaint)))
	},
		Entry("a value that it does not have", "--set=replicaCount=3", "replicaCount"),
		Entry("a port that only root may bind", "--set=ports.webhook=443", "webhook"),
		Entry("one port twice", "--set=ports.webhook=8443", "must differ"),
		Entry("an old Kubernetes", "--kube-version=v1.30.14-eks-5e0fdde", ">=1.31"),
	)

	It("updates the CRDs in an upgrade, and keeps the rings in an uninstall", func(ctx SpecContext) {
		empty, err := testenv.Start(func(env *envtest.Environment) { env.CRDDirectoryPaths = nil })
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(empty.Stop)
		run := func(args ...string) {
			GinkgoHelper()
			Expect(helm(ctx, empty, append(args, "--namespace=sharding")...)).Error().NotTo(HaveOccurred())
		}
		categories := func() []string {
			crd := &apiextensionsv1.CustomResourceDefinition{}
			Expect(empty.Client.Get(ctx, client.ObjectKey{Name: "controllerrings.ringshard.dev"}, crd)).To(Succeed())
			return crd.Spec.Names.Categories
		}
		const crd = "generated/sharder/apiextensions.k8s.io_v1_customresourcedefinition_controllerrings.ringshard.dev.yaml"
		older := GinkgoT().TempDir()
		Expect(os.CopyFS(older, os.DirFS(inRepo("config/chart")))).To(Succeed())
		Expect(os.WriteFile(filepath.Join(older, crd), bytes.Replace(read("config/chart/"+crd), []byte("- ringshard\n"), []byte("- older\n"), 1), 0o600)).To(Succeed())

		run("install", "ringshard", older, "--create-namespace")
		Expect(categories()).To(ConsistOf("older"))
		ring := ofKind[v1alpha1.ControllerRing](render("config/overlays/checksum-controller"), "ControllerRing")[0]
		Eventually(func() error { return empty.Client.Create(ctx, ring) }).Should(Succeed())

		run("upgrade", "ringshard", inRepo("config/chart"))
		Expect(categories()).To(ConsistOf("ringshard"))

		run("uninstall", "ringshard")
		Expect(empty.Client.Get(ctx, client.ObjectKey{Namespace: "sharding", Name: "ringshard-sharder"}, &appsv1.Deployment{})).
			To(MatchError(apierrors.IsNotFound, "IsNotFound"))
		Consistently(func() error { return empty.Client.Get(ctx, client.ObjectKeyFromObject(ring), ring) }, "1s").Should(Succeed())
	})
})
