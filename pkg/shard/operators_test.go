package shard_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/yaml"

	"github.com/ringshard/ringshard/api/v1alpha1"
	"github.com/ringshard/ringshard/pkg/shard"
)

var _ = Describe("A program that adds a controller once it has seen a CustomResourceDefinition", func() {
	// program returns a replica that notes the Secrets it reconciles. It has no shard.OnEveryReplica.
	program := func(r *testRing, opts shard.Options, seen *sync.Map) *shard.Manager {
		GinkgoHelper()
		mgr, err := shard.NewManager(cluster.Config, ctrl.Options{
			Scheme: api.Scheme(), Metrics: server.Options{BindAddress: "0"},
			Controller:     config.Controller{SkipNameValidation: new(true)},
			Cache:          cache.Options{DefaultNamespaces: map[string]cache.Config{r.name: {}}},
			LeaderElection: true, LeaderElectionID: "program", LeaderElectionNamespace: r.name,
		}, opts)
		Expect(err).NotTo(HaveOccurred())
		note := reconcile.Func(func(_ context.Context, req ctrl.Request) (ctrl.Result, error) {
			seen.Store(req.Name, true)
			return ctrl.Result{}, nil
		})
		addLate := sync.OnceValue(func() error { return ctrl.NewControllerManagedBy(mgr).For(&corev1.Secret{}).Complete(note) })
		Expect(ctrl.NewControllerManagedBy(mgr).For(&corev1.ConfigMap{}).Complete(reconcile.Func(
			func(context.Context, ctrl.Request) (ctrl.Result, error) { return ctrl.Result{}, nil }))).To(Succeed())
		Expect(ctrl.NewControllerManagedBy(mgr).For(&apiextensionsv1.CustomResourceDefinition{}).Complete(reconcile.Func(
			func(_ context.Context, req ctrl.Request) (ctrl.Result, error) {
				if req.Name != "controllerrings.ringshard.dev" {
					return ctrl.Result{}, nil
				}
				return ctrl.Result{}, addLate()
			}))).To(Succeed())
		return mgr
	}

	printed := func(r *testRing) []byte {
		GinkgoHelper()
		file, err := os.Create(filepath.Join(GinkgoT().TempDir(), "ring.yaml"))
		Expect(err).NotTo(HaveOccurred())
		stdout := os.Stdout
		os.Stdout = file
		defer func() { os.Stdout = stdout }()
		Expect(program(r, shard.Options{Ring: r.name, PrintRing: true}, nil).Start(ctx)).To(Succeed())
		Expect(file.Close()).To(Succeed())
		text, err := os.ReadFile(file.Name())
		Expect(err).NotTo(HaveOccurred())
		return text
	}

	DescribeTable("reconciles every object", func(m mode) {
		r := newRing(m)
		all := r.secrets()
		var ring v1alpha1.ControllerRing
		if m != unsharded {
			text := printed(r)
			Expect(yaml.Unmarshal(text, &ring)).To(Succeed())
			Expect(ring.Spec.Resources).To(ConsistOf(resource(configMaps)), "each shard would see only some of the definitions")
			Expect(string(text)).To(And(ContainSubstring("customresourcedefinition=everywhere"), ContainSubstring("adds after its start")))
			r.spec.Resources = ring.Spec.Resources
			r.apply()
		}
		var seen sync.Map
		for i := range 2 {
			mgr := program(r, shard.Options{Ring: ring.Name, Name: fmt.Sprint("replica-", i)}, &seen)
			running, stop := context.WithCancel(ctx)
			stopped := make(chan error, 1)
			go func() { stopped <- mgr.Start(running) }()
			DeferCleanup(func() {
				stop()
				Eventually(stopped).Should(Receive())
			})
		}
		for _, secret := range all {
			Eventually(func() bool { _, ok := seen.Load(secret.Name); return ok }).Should(BeTrue(), secret.Name)
		}
	},
		Entry("unsharded", unsharded),
		Entry("in the ring that it prints, with Whole", inWhole),
		Entry("in the ring that it prints, with Share", inShare),
	)
})
