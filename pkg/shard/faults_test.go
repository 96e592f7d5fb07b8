package shard_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ringshard/ringshard/test/testenv"
)

func shortLease(s *shardSettings) { s.LeaseDuration = 6 * time.Second }

func refuse(w http.ResponseWriter, err *apierrors.StatusError) {
	status := err.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status)
}

func withoutLeases(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if strings.Contains(r.URL.Path, "/leases") {
		panic(http.ErrAbortHandler)
	}
	next.ServeHTTP(w, r)
}

var _ = Describe("A shard under faults", inBothModes(func(m mode) {
	var (
		ring     *testRing
		all      []*corev1.Secret
		proxy    *testenv.Proxy
		viaProxy func(*shardSettings)
	)
	BeforeEach(func() {
		ring = newRing(m, resource(secrets, configMaps))
		all = ring.secrets()
		ring.apply()
		proxy, viaProxy = through()
	})

	It("stops working and writing before its partitions go to another, and joins anew afterwards", func() {
		var blocking atomic.Bool
		blocking.Store(true)
		a := ring.start("a", secretsController(func(ctx context.Context, _ *testShard, _ ctrl.Request) (ctrl.Result, error) {
			if blocking.Load() {
				<-ctx.Done()
			}
			return ctrl.Result{}, nil
		}), viaProxy, shortLease, drainTimeout(time.Minute))
		Eventually(ring.journal.all).Should(HaveLen(len(all)))
		proxy.Intercept(withoutLeases)
		a.forget()
		ring.start("b", secretsController(nil))
		ring.reconciledByHolders(all)

		Expect(a.ready()).NotTo(Succeed())
		own, err := client.New(a.GetConfig(), client.Options{})
		Expect(err).NotTo(HaveOccurred())
		for _, c := range []client.Client{a.GetClient(), own} {
			Expect(a.inRunnable(func() error { return c.Delete(ctx, all[0]) })).To(MatchError(ContainSubstring("holds no current Lease")))
		}

		blocking.Store(false)
		proxy.Intercept(nil)
		ring.shards = append(ring.shards, a)
		ring.reconciledByHolders(all)
	})

	It("resumes with no sharder, and redoes only what was cancelled or changed meanwhile", func() {
		var cancelled atomic.Bool
		a := ring.start("a", secretsController(func(ctx context.Context, _ *testShard, req ctrl.Request) (ctrl.Result, error) {
			if req.Name == all[0].Name && !cancelled.Load() {
				<-ctx.Done()
				cancelled.Store(true)
			}
			return ctrl.Result{}, nil
		}), viaProxy, shortLease)
		ring.reconciledByHolders(all[1:])
		Eventually(ring.journal.all).Should(HaveLen(len(all)))
		withoutSharder(func() {
			since := ring.journal.fromNow()
			proxy.Intercept(withoutLeases)
			Eventually(cancelled.Load).Should(BeTrue())
			touch(all[1])
			Consistently(since).Should(BeEmpty())

			proxy.Intercept(nil)
			Eventually(since).Should(ConsistOf(callTo("a", all[0]), callTo("a", all[1])))
			Eventually(a.ready).Should(Succeed())
		})
	})

	It("cancels a write that is on its way at the fence, whatever its context", func() {
		var writes notes[error]
		a := ring.start("a", secretsController(nil), viaProxy, shortLease)
		ring.reconciledByHolders(all)
		arrived, markArrived := barrier()
		never, _ := barrier()
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Method == http.MethodDelete {
				markArrived()
				<-never
			}
			withoutLeases(w, r, next)
		})
		go func() {
			writes.add(a.inRunnable(func() error { return a.GetClient().Delete(context.Background(), all[0], client.DryRunAll) }))
		}()
		Eventually(arrived).Should(BeClosed())
		Eventually(writes.all).Should(ConsistOf(HaveOccurred()))
		proxy.Intercept(nil)
	})

	m.itInShare("says in its readiness check why it cannot load what it was granted", func() {
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if isList(r, "configmaps") {
				refuse(w, apierrors.NewInternalError(errors.New("the conversion webhook is down")))
				return
			}
			next.ServeHTTP(w, r)
		})
		a := ring.start("a", secretsController(nil), viaProxy)
		ring.settle()
		Eventually(a.ready).Should(MatchError(ContainSubstring("the conversion webhook is down")))
		proxy.Intercept(nil)
		ring.reconciledByHolders(all)
		Expect(a.ready()).To(Succeed())
	})

	m.itInShare("lists again when its watch has expired, and reconciles only the differences", func() {
		ring.start("a", secretsController(nil), viaProxy)
		ring.reconciledByHolders(all)
		var relisted atomic.Bool
		proceed, release := barrier()
		refused, markRefused := barrier()
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			switch {
			case r.URL.Query().Get("limit") == "1":
				// After a broken watch, the shard checks that the versions have not run backwards.
			case isList(r, "secrets"):
				<-proceed
				relisted.Store(true)
			case strings.HasSuffix(r.URL.Path, "/secrets") && !relisted.Load():
				markRefused()
				refuse(w, apierrors.NewResourceExpired("too old resource version"))
				return
			}
			next.ServeHTTP(w, r)
		})
		proxy.Disconnect()
		Eventually(refused).Should(BeClosed())
		since := ring.journal.fromNow()
		touch(all[0])
		Expect(api.Delete(ctx, all[1])).To(Succeed())
		release()

		deletion := callTo("a", all[1])
		deletion.Gone = true
		Eventually(since).Should(ConsistOf(callTo("a", all[0]), deletion))
		touch(all[2])
		Eventually(since).Should(ConsistOf(callTo("a", all[0]), deletion, callTo("a", all[2])))
	})

	m.itInShare("never takes a lost or wrong label for a deletion, or for a claim on the object", func() {
		ring.start("a", secretsController(nil))
		b := ring.start("b", secretsController(nil))
		shares := ring.reconciledByHolders(all)
		ofA, ofB := namesIn(all, shares["a"]), namesIn(all, shares["b"])
		dropped, misplaced := &corev1.Secret{ObjectMeta: ring.meta(ofA[0])}, &corev1.Secret{ObjectMeta: ring.meta(ofA[1])}
		later := &corev1.Secret{ObjectMeta: ring.meta(ofB[0])}

		since := ring.journal.fromNow()
		want := []call{callTo("b", later), callTo("a", dropped), callTo("a", misplaced)}
		withoutSharder(func() {
			patch(dropped, `{"metadata":{"labels":{%q:null}}}`, ring.label())
			patch(misplaced, `{"metadata":{"labels":{%q:"%d"}}}`, ring.label(), ring.partitionOf(ofB[0]))
			// b's watch is past the wrong label once it has shown a later change.
			touch(later)
			Eventually(since).Should(ContainElement(callTo("b", later)))
			Expect(cached(b, &corev1.SecretList{})()).To(ConsistOf(ofB))
			Consistently(since).Should(HaveEach(BeElementOf(want)))
		})
		Eventually(since).Should(ContainElements(want))
		Consistently(since).Should(HaveEach(BeElementOf(want)))
	})

	m.itInShare("reconciles an object with a finalizer that is deleted while it has no label", func() {
		var terminating notes[string]
		ring.start("a", secretsController(func(ctx context.Context, s *testShard, req ctrl.Request) (ctrl.Result, error) {
			secret := &corev1.Secret{}
			err := s.GetClient().Get(ctx, req.NamespacedName, secret)
			if secret.DeletionTimestamp != nil {
				terminating.add(req.Name)
			}
			return done(err)
		}))
		ring.reconciledByHolders(all)

		since := ring.journal.fromNow()
		withoutSharder(func() {
			patch(all[0], `{"metadata":{"finalizers":["example.com/clean-up"],"labels":{%q:null}}}`, ring.label())
			ring.journal.awaitRest()
			Expect(api.Delete(ctx, all[0])).To(Succeed())
			ring.journal.awaitRest()
		})
		Eventually(terminating.all).Should(ContainElement(all[0].Name))
		Expect(since()).To(HaveEach(callTo("a", all[0])))
	})
}))
