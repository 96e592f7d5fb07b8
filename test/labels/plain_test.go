package labels_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/ringshard/ringshard/test/testenv"
)

// setup-envtest, which the GitHub workflows use, has no kube-controller-manager.
func TestOnlySomeSpecsNeedTheControllerManager(t *testing.T) {
	g, assets := NewWithT(t), t.TempDir()
	for _, name := range []string{"etcd", "kube-apiserver", "kubectl"} {
		g.Expect(os.Symlink(filepath.Join(testenv.Assets(), name), filepath.Join(assets, name))).To(Succeed())
	}
	suite := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestLabels$", "-test.v", "-ginkgo.no-color",
		"-ginkgo.focus=leaves the EndpointSlice|is a Job with no labels")
	suite.Env = append(os.Environ(), "KUBEBUILDER_ASSETS="+assets)
	output, err := suite.CombinedOutput()
	g.Expect(err).NotTo(HaveOccurred(), "%s", output)
	g.Expect(string(output)).To(ContainSubstring("1 Passed | 0 Failed"))
}
