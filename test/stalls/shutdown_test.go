package stalls_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"k8s.io/klog/v2"
)

var _ = It("A shard with nothing to run as leader logs no error about the lease lock as it stops", func() {
	elector := gbytes.NewBuffer()
	klog.SetOutput(elector)
	klog.LogToStderr(false)
	DeferCleanup(klog.LogToStderr, true)
	w := newWorld(whole, resource("secrets"))
	a := w.start("a", w.plain)
	w.settle()
	a.stop()
	Expect(a.err).NotTo(HaveOccurred())
	Expect(string(elector.Contents())).To(And(ContainSubstring("Attempting to acquire leader lease"), Not(ContainSubstring("lease lock"))))
})
