// Package install tests what is in config/ against a real API server and the real binaries.
package install

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ringshard/ringshard/test/testenv"
)

var cluster *testenv.Cluster

func TestInstall(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	RunSpecs(t, "install")
}

var _ = BeforeSuite(func() {
	log.SetLogger(GinkgoLogr)
	var err error
	cluster, err = testenv.Start()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(cluster.Stop)
})

// inRepo returns the absolute form of a path from the top of the repository.
func inRepo(path string) string { return filepath.Join(testenv.Root(), path) }

func read(path string) []byte {
	GinkgoHelper()
	data, err := os.ReadFile(inRepo(path))
	Expect(err).NotTo(HaveOccurred())
	return data
}

func render(dir string) []*unstructured.Unstructured {
	GinkgoHelper()
	objects, err := testenv.Render(inRepo(dir))
	Expect(err).NotTo(HaveOccurred())
	return objects
}

// ofKind returns the objects of one kind in their Go type.
func ofKind[T any](objects []*unstructured.Unstructured, kind string) (typed []*T) {
	GinkgoHelper()
	for _, obj := range objects {
		if obj.GetKind() == kind {
			typed = append(typed, new(T))
			Expect(runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, typed[len(typed)-1])).To(Succeed())
		}
	}
	return typed
}
