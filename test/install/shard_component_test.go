package install

import (
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/ringshard/ringshard/test/testenv"
)

func podNameIn(variable string) types.GomegaMatcher {
	return And(HaveField("Name", variable), HaveField("ValueFrom.FieldRef.FieldPath", "metadata.name"))
}

var _ = Describe("The shard component, in a project whose names are not Kubebuilder's", func() {
	// build renders testdata/other-names.yaml after the changes, which are pairs of old and new text.
	build := func(settings string, changes ...string) ([]*unstructured.Unstructured, error) {
		dir := GinkgoT().TempDir()
		Expect(os.CopyFS(filepath.Join(dir, "shard"), os.DirFS(inRepo("config/components/shard")))).To(Succeed())
		for name, text := range map[string]string{
			"app.yaml":           strings.NewReplacer(changes...).Replace(string(read("test/install/testdata/other-names.yaml"))),
			"kustomization.yaml": "resources: [app.yaml]\ncomponents: [shard]\n" + settings,
		} {
			Expect(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)).To(Succeed())
		}
		return testenv.Render(dir)
	}
	deployments := func(objects []*unstructured.Unstructured) (operator, database *appsv1.Deployment) {
		all := ofKind[appsv1.Deployment](objects, "Deployment")
		Expect(all).To(HaveExactElements(HaveField("Name", HaveSuffix("brewer")), HaveField("Name", HaveSuffix("database"))))
		return all[0], all[1]
	}

	DescribeTable("makes shards of the labelled Deployment alone", func(ctx SpecContext, settings, namespace string) {
		objects, err := build(settings)
		Expect(err).NotTo(HaveOccurred())
		apply(ctx, objects)
		operator, database := deployments(objects)

		Expect(operator.Namespace).To(Equal(namespace))
		expectFlowSchema(objects, operator)
		Eventually(may(ctx, operator, "update", "leases.coordination.k8s.io", namespace)).Should(BeTrue())
		Eventually(may(ctx, operator, "watch", "ringassignments.ringshard.dev", "")).Should(BeTrue())
		sharder := ofKind[appsv1.Deployment](render("config/default"), "Deployment")[0]
		Eventually(may(ctx, sharder, "watch", "pods", namespace)).Should(BeTrue())
		Expect(may(ctx, sharder, "watch", "pods", "")()).To(BeFalse())
		Expect(operator.Spec.Template.Spec.Containers).To(HaveExactElements(
			And(HaveField("Name", "operator"), HaveField("Args", BeEmpty()), HaveField("Env", ContainElement(podNameIn("RINGSHARD_SHARD_NAME")))),
			And(HaveField("Name", "manager"), HaveField("Env", BeEmpty())),
		))
		Expect(operator.Spec.Strategy.RollingUpdate.MaxUnavailable.IntValue()).To(BeZero())

		Expect(database.Spec.Strategy.Type).To(Equal(appsv1.RecreateDeploymentStrategyType))
		Expect(may(ctx, database, "watch", "ringassignments.ringshard.dev", "")()).To(BeFalse())
	},
		Entry("as they are", "", "brewery"),
		Entry("under a namespace and a prefix", "namespace: cellar\nnamePrefix: old-\n", "cellar"),
	)

	It("leaves another project its rights", func(ctx SpecContext) {
		var operators []*appsv1.Deployment
		for _, name := range []string{"first-brewer", "second-brewer"} {
			objects, err := build("", "name: brewer\n", "name: "+name+"\n", "brewing", name)
			Expect(err).NotTo(HaveOccurred())
			apply(ctx, objects)
			operators = append(operators, ofKind[appsv1.Deployment](objects, "Deployment")[1])
		}
		for _, operator := range []*appsv1.Deployment{operators[1], operators[0]} {
			Eventually(may(ctx, operator, "watch", "ringassignments.ringshard.dev", "")).Should(BeTrue())
			Eventually(may(ctx, operator, "update", "leases.coordination.k8s.io", "brewery")).Should(BeTrue())
		}
	})

	DescribeTable("fails the build", func(remove, complaint string) {
		Expect(build("", remove, "")).Error().To(MatchError(ContainSubstring(complaint)))
	},
		Entry("with no Deployment labelled", "control-plane: controller-manager", "labelled-control-plane=controller-manager"),
		Entry("with no service account named", "serviceAccountName: brewing", "serviceAccountName"),
		Entry("with no namespace on the Deployment", "  namespace: brewery\n", "metadata.namespace"),
	)
})
